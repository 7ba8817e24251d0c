"""Folders that are laid out and named as BraTS, the Decathlon and nnU-Net publish theirs."""

import json

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from radnet.imaging import as_table, find_cases
from tests.imaging.studies import SEQUENCES, TISSUES, protocol
from tests.imaging.test_discovery import touch
from tests.support import radnet, read

GLIOMA, CT = protocol(SEQUENCES, labels=TISSUES), protocol(["ct"])
OLD, NEW = ("_t1", "_t1ce", "_t2", "_flair", "_seg"), ("-t1n", "-t1c", "-t2w", "-t2f", "-seg")
BRAIN_TUMOUR = {
    "modality": {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"},
    "labels": {
        "0": "background",
        "1": "edema",
        "2": "non-enhancing tumor",
        "3": "enhancing tumour",
    },
}


def listed(folder, protocol):
    table = as_table(find_cases(folder, protocol, masks=True), protocol)
    return table.map(lambda cell: cell.removeprefix(f"{folder}/")).set_index("case_id")


@pytest.mark.parametrize(
    ("folders", "endings"),
    [
        (["HGG/Brats18_2013_2_1", "HGG/Brats18_CBICA_ASL_1", "LGG/Brats18_TCIA09_141_1"], OLD),
        (["MICCAI_BraTS2020_TrainingData/BraTS20_Training_001"], OLD),
        (["BraTS2021_00000", "BraTS2021_00002"], OLD),
        (["BraTS-GLI-00008-000", "BraTS-GLI-00008-001", "BraTS-GLI-00009-000"], NEW),
    ],
    ids=["2018", "2020", "2021", "2023"],
)
def test_a_brats_download_becomes_a_table(tmp_path, folders, endings):
    files = {
        f.split("/")[-1]: [f"{f}/{f.split('/')[-1]}{e}.nii.gz" for e in endings] for f in folders
    }
    touch(tmp_path, "survival_data.csv", *(name for names in files.values() for name in names))
    table = listed(tmp_path, GLIOMA)
    assert table[[*SEQUENCES, "mask"]].T.to_dict("list") == files
    others = table.drop(columns=[*SEQUENCES, "mask"]).to_dict("list")
    expected = {
        "HGG/": {"folder": ["HGG", "HGG", "LGG"]},
        "BraTS-": {"patient_id": ["BraTS-GLI-00008", "BraTS-GLI-00008", "BraTS-GLI-00009"]},
    }
    assert others == next((v for start, v in expected.items() if folders[0].startswith(start)), {})
    assert not any(case.mask for case in find_cases(tmp_path, GLIOMA))


def test_a_mask_is_taken_only_where_it_is_clearly_that_cases(tmp_path):
    odd = "BraTS20_Training_355"
    touch(tmp_path, f"{odd}/{odd}_flair.nii", f"{odd}/W39_1998.09.19_Segm.nii")
    touch(tmp_path, "P1/flair.nii", "P1/tumour_mask.nii", "P1/brain_mask.nii")
    touch(tmp_path, "P2/flair.nii", "P2/seg_a.nii", "P2/seg_b.nii")
    touch(
        tmp_path, "site/flair/n1.nii", "site/flair/n11.nii", "site/masks/n11.nii", "site/n2_seg.nii"
    )
    assert listed(tmp_path, protocol(["flair"]))["mask"].to_dict() == {
        odd: f"{odd}/W39_1998.09.19_Segm.nii",
        "P1": "P1/tumour_mask.nii",
        "P2": "",
        "n1": "",
        "n11": "site/masks/n11.nii",
    }


@pytest.mark.parametrize(
    ("labels", "choice"),
    [
        ({"0": "background", "1": "cancer"}, ""),
        ({"0": "background", "1": "liver", "2": "cancer"}, "::lesion:2"),
        ({"background": 0, "Vessel": 1, "Tumour": 2}, "::lesion:2"),
    ],
)
def test_a_decathlon_task_of_one_channel_gives_its_lesion(tmp_path, labels, choice):
    touch(tmp_path, "imagesTr/a_1.nii.gz", "imagesTr/._a_1.nii.gz", "imagesTs/a_2.nii.gz")
    touch(tmp_path, "labelsTr/a_1.nii.gz")
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {"0": "CT"}, "labels": labels}))
    assert listed(tmp_path, CT).T.to_dict("list") == {
        "a_1": ["imagesTr/a_1.nii.gz", f"labelsTr/a_1.nii.gz{choice}"],
        "a_2": ["imagesTs/a_2.nii.gz", ""],
    }
    assert all("no files could be t1" in c.problem for c in find_cases(tmp_path, GLIOMA, True))


def test_labels_are_matched_by_name_and_never_by_value(tmp_path):
    touch(tmp_path, *(f"imagesTr/a_000{n}.nii.gz" for n in range(4)), "labelsTr/a.nii.gz")

    def case(labels, **fields):
        described = {"channel_names": BRAIN_TUMOUR["modality"], "labels": labels}
        (tmp_path / "dataset.json").write_text(json.dumps(described))
        return find_cases(tmp_path, protocol(SEQUENCES, labels=TISSUES, **fields), masks=True)[0]

    regions = {
        "background": 0,
        "whole tumor": [1, 2, 3],
        "tumor core": [2, 3],
        "enhancing tumor": [3],
    }
    assert case(regions).mask.choice == "oedema:1+necrosis:2+enhancing:3"
    assert "does not say which is oedema" in case({"a": 1, "b": 2, "c": 3}).problem
    assert case({"a": 1, "b": 2}, choose={"mask": "oedema:2"}).mask.choice is None


def test_check_lists_a_decathlon_download_and_its_table_is_measured(tmp_path):
    download, random = tmp_path / "Task01_BrainTumour", np.random.default_rng(0)
    labels = np.zeros((12, 12, 12), np.uint8)
    labels[2:10, 2:10, 2:10], labels[3:9, 3:9, 3:9], labels[4:8, 4:8, 4:8] = 1, 2, 3
    touch(download, "imagesTr/._BRATS_001.nii.gz", "labelsTr/._BRATS_001.nii.gz")
    (download / "dataset.json").write_text(json.dumps(BRAIN_TUMOUR))
    volumes = [
        sitk.GetImageFromArray(random.normal(m, 9, labels.shape)) for m in (100, 200, 300, 400)
    ]
    sitk.WriteImage(sitk.JoinSeries(volumes), download / "imagesTr" / "BRATS_001.nii.gz")
    sitk.WriteImage(sitk.GetImageFromArray(labels), download / "labelsTr" / "BRATS_001.nii.gz")
    data = ["data=glioma", "data.brain=null"]
    assert radnet("check", *data, input=download, out=tmp_path / "check") == 0
    table = tmp_path / "check" / "cohort.csv"
    assert [cell[-1] for cell in pd.read_csv(table).loc[0, list(SEQUENCES)]] == list("1230")
    assert radnet("check", *data, "overwrite=true", input=download, out=tmp_path / "check") == 2
    assert radnet("check", *data, "target=null", input=table, out=tmp_path / "again") == 0
    assert radnet("segment", *data, "segmenter=manual", input=table, out=tmp_path / "out") == 0
    assert read(tmp_path / "out", "cases")["case_id"].tolist() == ["BRATS_001"]
    written = sitk.GetArrayFromImage(
        sitk.ReadImage(tmp_path / "out" / "masks" / "BRATS_001.nii.gz")
    )
    assert np.array_equal(written, np.array([0, 2, 1, 4])[labels])


@pytest.mark.parametrize(
    ("name", "rules"),
    [("glioma", GLIOMA), ("lung_nodule", CT), ("sarcoma", protocol(["ct", "pet"]))],
)
def test_the_real_cohorts_folders_give_their_own_tables(shared_data, name, rules):
    columns = [*rules.channels, "mask"]
    expected = pd.read_csv(shared_data / name / "cohort.csv", index_col="case_id")[columns]
    found = listed((shared_data / name).absolute(), rules)
    assert found[columns].to_dict("index") == expected.to_dict("index")
