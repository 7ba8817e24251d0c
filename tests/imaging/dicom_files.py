"""Small DICOM series and structure sets, written tag by tag."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

PATIENT = {
    "PatientName": "Lovelace^Augusta",
    "PatientID": "MRN7731905",
    "PatientBirthDate": "18151210",
}
STUDY, SPACE = "1.2.826.0.1.3680043.8.498.1", "1.2.826.0.1.3680043.8.498.2"
CLASSES = {
    "CT": uid.CTImageStorage,
    "MR": uid.MRImageStorage,
    "PT": uid.PositronEmissionTomographyImageStorage,
    "SR": uid.BasicTextSRStorage,
    "RTSTRUCT": uid.RTStructureSetStorage,
}
# Rows are 2 mm apart and columns 1 mm, so that swapping them shows.
ORIGIN, SPACING = np.array([-10.0, 20.0, 30.0]), (1.0, 2.0, 3.0)


def item(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def instance(modality, **tags):
    common = {
        "Modality": modality,
        "SOPClassUID": CLASSES[modality],
        "SOPInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": STUDY,
        "FrameOfReferenceUID": SPACE,
        **dict.fromkeys(("PatientSex", "StudyID", "StudyDate", "StudyTime", "AccessionNumber"), ""),
    }
    dataset = item(**{**common, **PATIENT, **tags})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def pixels(seed=0, shape=(8, 12, 16)):
    return np.random.default_rng(seed).integers(0, 1200, shape).astype(np.uint16)


def pixel_tags(array):
    return {
        "Rows": array.shape[-2],
        "Columns": array.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        "PixelData": array.astype("<u2").tobytes(),
    }


def series(array, modality="CT", positions=None, **tags):
    """One dataset for each slice of a (z, y, x) array."""
    if positions is None:
        positions = [ORIGIN + np.array((0, 0, k * SPACING[2])) for k in range(len(array))]
    common = {
        "SeriesInstanceUID": uid.generate_uid(),
        "SeriesNumber": 1,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [SPACING[1], SPACING[0]],
        "SliceThickness": SPACING[2],
        "RescaleSlope": 1,
        "RescaleIntercept": -1024 if modality == "CT" else 0,
        **tags,
    }
    return [
        instance(
            modality,
            InstanceNumber=k + 1,
            ImagePositionPatient=np.round(position, 5).tolist(),
            **{**pixel_tags(plane), **common},
        )
        for k, (plane, position) in enumerate(zip(array, positions, strict=True))
    ]


def multi_frame():
    """The CT of `series(pixels())` in one enhanced file, shuffled, with a scale per frame."""
    order = [3, 0, 7, 1, 6, 2, 5, 4]
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[-10, 20, 30 + 3 * k])],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-1024 - k)],
        )
        for k in order
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[2, 1], SliceThickness=3)],
    )
    return instance(
        "CT",
        SOPClassUID=uid.EnhancedCTImageStorage,
        NumberOfFrames=8,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
        **pixel_tags(np.array([pixels()[k] + k for k in order])),
    )


def write(folder, datasets):
    """Under names without an extension, whose order is not the slices'."""
    folder.mkdir(parents=True, exist_ok=True)
    first = len(list(folder.iterdir()))
    for number in np.random.default_rng(0).permutation(len(datasets)):
        name = f"IM{len(list(folder.iterdir())) + first:04}"
        datasets[number].save_as(folder / name, enforce_file_format=True)
    return folder


def rectangle(x, y, z):
    return [(x[0], y[0], z), (x[1], y[0], z), (x[1], y[1], z), (x[0], y[1], z)]


def rtstruct(path, structures, space=SPACE):
    """`structures` maps a name to its polygons. They are numbered in another order than listed."""
    numbers = range(len(structures), 0, -1)
    rois = [
        item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=space)
        for number, name in zip(numbers, structures, strict=True)
    ]
    contours = [
        item(
            ReferencedROINumber=number,
            ContourSequence=[
                item(
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(polygon),
                    ContourData=np.round(polygon, 4).ravel().tolist(),
                )
                for polygon in polygons
            ],
        )
        for number, polygons in zip(numbers, structures.values(), strict=True)
    ]
    dataset = instance("RTSTRUCT", StructureSetROISequence=rois, ROIContourSequence=contours[::-1])
    dataset.save_as(path, enforce_file_format=True)
    return path
