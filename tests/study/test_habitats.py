"""Habitats: that planted ones are found, mean the same in everyone, and cannot leak."""

import numpy as np
import pandas as pd
import pytest

import radnet
from radnet.estimators.preprocessing.groups import kept_columns
from radnet.estimators.settings import Groups
from radnet.features.habitats.clusters import Habitats, TrainingCase
from radnet.features.habitats.interaction import interaction_features
from radnet.features.habitats.supervoxels import Supervoxels
from tests.study.phantoms import auc, extract, positions, radii, train, voxels, write_case

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SHAPE = 20, 20, 20
LESION = radii(SHAPE) < 9
# The second is like the first in CT, and the third like it in PET.
HU, SUV = np.array([-100, 20, 20, 100]), np.array([0.5, 2, 8, 2])
HOW = {"data": "pet_ct", "data__spacing": 1, "features__habitats": 3}


def planted(seed, shares):
    """Three layers that take these shares of the lesion, in a random order and direction."""
    random = np.random.default_rng(seed)
    depth = np.tensordot(random.normal(size=3), positions(SHAPE), 1)
    order = random.permutation(3)
    cuts = np.quantile(depth[LESION], np.cumsum(np.array(shares)[order])[:2].clip(max=1))
    return (1 + order[np.searchsorted(cuts, depth, side="right")]) * LESION


def case(folder, seed, shares):
    labels, noise = planted(seed, shares), np.random.default_rng(seed).normal(size=(2, *SHAPE))
    images = {"ct": HU[labels] + 15 * noise[0], "pet": np.abs(SUV[labels] + 0.5 * noise[1])}
    return write_case(folder, f"c{seed}", **images, mask=LESION)


def random_shares(seed):
    return np.random.default_rng(seed).dirichlet([8, 8, 8])


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """The outcome is noise. The last two cases are held out."""
    folder = tmp_path_factory.mktemp("habitats")
    return [
        case(folder, n, random_shares(n))
        | {"outcome": n % 2, "site": "abc"[n % 3], "split": "train" if n < 20 else "test"}
        for n in range(22)
    ]


@pytest.fixture(scope="module")
def results(rows):
    contours = {"reproducibility": "default", "reproducibility__cases": 5}
    return train(rows, **HOW, **contours, incremental__parts=["habitats"])


def test_planted_habitats_are_found_under_the_same_numbers_in_new_patients(results, rows, tmp_path):
    results.model.save(tmp_path / "model")
    shares = {100: (0.2, 0.3, 0.5), 101: (0.5, 0, 0.5)}
    new = [case(tmp_path, seed, own) for seed, own in shares.items()]
    cohort, out = pd.DataFrame([*new, rows[0], rows[-1]]), tmp_path / "new"
    radnet.load_model(tmp_path / "model").predict(cohort, out=str(out), explain="none")
    features = pd.read_csv(out / "features.csv", index_col="case_id")
    for seed, own in shares.items():
        found = voxels(out / "maps" / f"c{seed}" / "ct.habitats.nii.gz")
        assert ((found > 0) == LESION).all()
        assert (found == planted(seed, own))[LESION].mean() > 0.97
        measured = features.loc[f"c{seed}"].filter(regex=r"habitat\d\.share")
        np.testing.assert_allclose(measured, own, atol=0.02)

    absent = features.loc["c101"].filter(like="habitat2.")
    sizes = ["share", "volume_ml", "present", "original_shape_MeshVolume"]
    assert (absent[[f"ct.habitat2.{name}" for name in sizes]] == 0).all()
    assert absent.filter(like="firstorder").isna().all()
    assert "Habitat 2: high PET" in (out / "reports" / "c100.html").read_text(encoding="utf-8")
    # A training case and a held-out one are measured as they were in training.
    before = results.features.set_index("case_id").loc[["c0", "c21"], features.columns]
    np.testing.assert_allclose(features.loc[["c0", "c21"]], before, rtol=1e-6)


def test_noise_gives_chance(results):
    """The features follow no outcome, so other random outcomes need no new measuring."""
    lean = {"model": "logistic", "explain": "none", "incremental": "none", "validation": "cv"}
    outcomes = [np.random.default_rng(seed).permutation(22) % 2 for seed in range(4)]
    others = [radnet.train(results.features.assign(y=y), target="y", **lean) for y in outcomes]
    assert np.mean([auc(one) for one in (results, *others)]) == pytest.approx(0.5, abs=0.15)


def test_the_report_says_what_sets_habitats_apart_and_how_stable_they_are(results, tmp_path):
    table = results.tables["habitats"]
    np.testing.assert_allclose(table["ct_mean"], HU[1:], atol=3)
    np.testing.assert_allclose(table["pet_mean"], SUV[1:], atol=0.2)
    assert table[["dice_seeds", "dice_folds"]].min(axis=None) > 0.99
    page = (results.save(tmp_path / "run") / "report.html").read_text(encoding="utf-8")
    for text in ("high PET", "other seeds", "ICC of its share over contours", "Wu et al."):
        assert text in page


def test_no_centre_follows_an_outcome_a_held_out_patient_or_a_cases_own_site(rows, tmp_path):
    def fitted(rows):
        found = train(rows, **HOW, validation="sites", incremental="none")
        return found.model.inputs.features.fitted_habitats, found.tables

    def changed(row, seed):
        other = case(tmp_path, seed, (0.9, 0.05, 0.05))
        return row | {name: other[name] for name in ("ct", "pet")}

    few = [*rows[:9], *rows[-2:]]
    before, tables = fitted(few)
    flipped = [row | {"outcome": 1 - row["outcome"]} for row in few]
    assert fitted([changed(flipped[-1], 200), *flipped[-2::-1]])[0] == before
    after, _ = fitted([changed(few[0], 201), *few[1:]])
    same = [a.centres == b.centres for a, b in zip(after.folds, before.folds, strict=True)]
    assert after.centres != before.centres and sum(same) == 1

    audit = tables["audit"].query("step == 'habitats'")
    assert audit["patients_fitted_on"].tolist() == [9, 6, 6, 6]
    assert audit["patients_predicted"].tolist() == [2, 3, 3, 3]
    assert not audit["patients_in_both"].any()


def test_an_outcome_in_a_habitats_share_is_found_with_habitats_and_not_without(tmp_path):
    """Each lesion is there twice, once with its PET mirrored. Only the overlap with CT differs."""
    rows, ball = [], LESION & np.flip(LESION)
    for seed in range(8):
        random = np.random.default_rng(seed)
        first, second = np.tensordot(
            np.linalg.qr(random.normal(size=(3, 3)))[0][:2], positions(SHAPE), 1
        )
        turn = np.radians(random.uniform(50, 70))
        ct = 80 * (first > 0) + random.normal(0, 15, SHAPE)
        pet = 5 * (first * np.cos(turn) + second * np.sin(turn) > 0) + random.normal(3, 0.5, SHAPE)
        for outcome, own in enumerate((pet, np.flip(pet))):
            row = write_case(tmp_path, f"c{seed}_{outcome}", ct=ct, pet=own, mask=ball)
            rows.append(row | {"outcome": outcome, "patient_id": seed})
    how = HOW | {"features__habitats": "auto", "incremental__parts": ["habitats"]}
    results = train(rows, **how)
    assert len(results.tables["habitats"]) == 4
    assert auc(results) > 0.95
    assert auc(results, "all but the habitats") == pytest.approx(0.5, abs=0.07)


def test_extract_shares_out_the_users_own_voxels_and_learns_only_from_training_rows(rows, tmp_path):
    how = HOW | {"data__spacing": None}
    features, _ = extract([*rows[:3], rows[-1]], tmp_path / "a", **how)
    extract(rows[:3], tmp_path / "b", **how)
    assert len({(tmp_path / out / "tables" / "habitats.csv").read_text() for out in "ab"}) == 1
    labels = voxels(tmp_path / "a" / "maps" / "c21" / "ct.habitats.nii.gz")
    assert ((labels > 0) == LESION).all()
    mean = features.loc["c21", "pet.habitat2.original_firstorder_Mean"]
    assert mean == pytest.approx(voxels(rows[-1]["pet"])[labels == 2].mean(), 1e-5)


def test_habitats_that_differ_only_in_texture_are_found():
    rough = positions(SHAPE)[0] > 0
    noise = np.random.default_rng(0).normal(size=(2, 1, *SHAPE)) * np.where(rough, 40, 10)
    old, new = (Supervoxels.find(image, LESION) for image in noise)
    fitted = Habitats.fit(["ct"], [TrainingCase("", "", None, old.sample(200))], 2)
    assert (fitted.centres.assign(new.values)[new.labels] == rough[LESION]).mean() > 0.9
    assert fitted.traits() == ["even CT", "uneven CT"]


def test_the_interaction_matrix_of_three_voxels_in_a_row():
    found = interaction_features(np.array([[[1, 1, 2]]]), 2)
    counts = {"msi_0_1": 9, "msi_0_2": 5, "msi_1_1": 2, "msi_1_2": 1, "msi_2_2": 0}
    expected = counts | {f"{name}_share": count / 17 for name, count in counts.items()}
    expected["msi_contrast"] = 2 * (9 + 5 * 4 + 1) / 32
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert len(interaction_features(np.array([[[1, 2, 3]]]), 3)) == 22


def test_habitats_go_with_any_channel_that_they_were_made_from(results):
    def has_habitats(**groups):
        kept = kept_columns(results.report.samples.columns, Groups(**groups))
        return any("habitat" in name for name in kept)

    assert not has_habitats(only=("ct",)) and not has_habitats(without=("pet",))
    assert has_habitats(only=("ct", "pet")) and has_habitats(only=("ct.habitat1",))
