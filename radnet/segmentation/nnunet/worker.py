"""The process that runs nnU-Net: python -m radnet.segmentation.nnunet.worker WORK_FOLDER PARENT_PID

Each step is skipped if an earlier process finished it. nnU-Net is imported inside the steps,
because the processes that it spawns import this module again.
"""

import os
import sys
from pathlib import Path
from typing import Any

import joblib

from radnet.execution.lifetime import end_with
from radnet.files import read_json
from radnet.segmentation.nnunet.fitting import DATASET, EPOCH_DONE
from radnet.segmentation.nnunet.results import FINAL

_LATEST = "checkpoint_latest.pth"
# nnU-Net samples 100 million voxels for its intensity statistics, however small the cohort.
_SAMPLES_PER_CASE, _MOST_SAMPLES = 100_000, 100_000_000
_EPOCHS_BETWEEN_CHECKPOINTS = 5


def prepare(folder: Path, configuration: str, gpu_memory_gb: float, workers: int) -> None:
    from nnunetv2.experiment_planning.dataset_fingerprint import fingerprint_extractor
    from nnunetv2.experiment_planning.experiment_planners import default_experiment_planner
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    extractor = fingerprint_extractor.DatasetFingerprintExtractor(DATASET, num_processes=workers)
    samples = min(_SAMPLES_PER_CASE * len(extractor.dataset), _MOST_SAMPLES)
    extractor.num_foreground_voxels_for_intensitystats = samples
    extractor.run(overwrite_existing=True)
    planner = default_experiment_planner.ExperimentPlanner(DATASET, gpu_memory_gb)
    plans = PlansManager(planner.plan_experiment())
    if configuration not in plans.available_configurations:
        sys.exit(
            f"these scans get no {configuration} plan. Set segmenter.configuration to one of "
            f"{', '.join(plans.available_configurations)}."
        )
    chosen = plans.get_configuration(configuration)
    (cases := folder / chosen.data_identifier).mkdir(exist_ok=True)
    preprocessor = chosen.preprocessor_class(verbose=False)
    joblib.Parallel(workers)(
        joblib.delayed(preprocessor.run_case_save)(
            str(cases / name), case["images"], case["label"], plans, chosen, planner.dataset_json
        )
        for name, case in planner.dataset.items()
    )


def train(folder: Path, fold: int, job: dict[str, Any]) -> None:
    import torch
    from nnunetv2.training.nnUNetTrainer import nnUNetTrainer as module

    from radnet.networks.runtime import seeded

    # Checkpoints hold this name, by which nnU-Net's own commands find the trainer.
    class nnUNetTrainer(module.nnUNetTrainer):
        def save_checkpoint(self, filename: str) -> None:
            # No best checkpoint: it would be chosen on the cases that get out-of-fold masks.
            if Path(filename).name in (_LATEST, FINAL):
                super().save_checkpoint(f"{filename}.partial")
                Path(f"{filename}.partial").replace(filename)

        def on_epoch_end(self) -> None:
            if not all(weights.isfinite().all() for weights in self.network.parameters()):
                sys.exit("its weights are no longer numbers. Check the scans, or try another seed.")
            super().on_epoch_end()
            print(EPOCH_DONE)

    trainer = nnUNetTrainer(
        read_json(folder / "nnUNetPlans.json") | {"continue_training": False},
        job["configuration"],
        fold,
        read_json(folder / "dataset.json"),
        torch.device(job["device"]),
    )
    trainer.num_epochs, trainer.num_iterations_per_epoch = job["epochs"], job["steps_per_epoch"]
    # Validation only feeds the log.
    trainer.num_val_iterations_per_epoch = max(1, job["steps_per_epoch"] // 25)
    # Crops under 16 voxels get two stages and so one output, whose loss nnU-Net weights by 0 / 0.
    trainer.enable_deep_supervision = len(trainer.configuration_manager.pool_op_kernel_sizes) > 2
    trainer.save_every = _EPOCHS_BETWEEN_CHECKPOINTS
    trainer.logger.plot_progress_png = lambda folder: None

    output = Path(trainer.output_folder)
    finished = (output / FINAL).exists()
    if not finished and (output / _LATEST).exists():
        trainer.load_checkpoint(str(output / _LATEST))
    for _ in range(job["epochs"] if finished else trainer.current_epoch):
        print(EPOCH_DONE)
    if not finished:
        torch.backends.cudnn.benchmark = True
        with seeded(job["seed"] + 1000 * trainer.current_epoch + fold):
            trainer.run_training()


def main(work: Path) -> None:
    job, folder = read_json(work / "job.json"), work / "preprocessed" / DATASET
    if not (folder / "done").exists():
        prepare(folder, job["configuration"], job["gpu_memory_gb"], job["workers"])
        (folder / "done").touch()
    # nnU-Net's planner takes this for a number of threads, so it cannot be 0 any earlier.
    os.environ["nnUNet_n_proc_DA"] = str(job["augmenters"])  # noqa: SIM112
    for fold in range(job["folds"]):
        train(folder, fold, job)


if __name__ == "__main__":
    end_with(int(sys.argv[2]))
    main(Path(sys.argv[1]))
