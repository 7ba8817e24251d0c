# A CNN on the lesion.
name: cnn
network: auto # small, resnet or densenet; auto is resnet on a GPU and small on a CPU
dimensions: ${data.networks.cnn_dimensions} # 3 takes the cube, 2 each axial section of it
crop_mm: ${data.networks.crop_mm} # edge of the cube around the lesion
crop_voxels: ${data.networks.crop_voxels}
margin_mm: ${data.networks.crop_margin_mm} # of tissue around the lesion, in the axial plane
width: null # filters in the first layer; null is the network's usual number
joint: true # model=dnn trains the CNN itself; false hands it the score, like any classifier
# These three are for the cross-fitted score. A joint CNN follows the schedule of model=dnn.
epochs: ${scaled:${data.networks.cnn_epochs},${budget.effort}}
learning_rate: 0.01
folds: 3
