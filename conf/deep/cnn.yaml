# A 3D CNN on the lesion.
name: cnn
crop_mm: ${data.networks.crop_mm} # edge of the cube around the lesion
crop_voxels: ${data.networks.crop_voxels}
width: 8 # filters in the first layer
joint: true # model=dnn trains the CNN itself; false hands it the score, like any classifier
# These three are for the cross-fitted score. A joint CNN follows the schedule of model=dnn.
epochs: ${scaled:20,${budget.effort}}
learning_rate: 0.005
folds: 3
