"""Giving the folds' trainings to a machine's GPUs."""

from collections.abc import Callable

import joblib

from radnet.errors import InputError
from radnet.execution.console import progress, quiet
from radnet.execution.devices import find_cards, own_card
from radnet.execution.processes import worker_options


def train_on_cards[T](
    train: Callable[[int, str, int], T],
    folds: int,
    device: str,
    together: int,
    workers: int,
    shared: bool = False,
) -> list[T]:
    """Each `train(fold, device, threads)`. With several cards, each trains its own folds.

    `together` is how many cards train one network. The threads prepare examples, for which a card
    would otherwise wait. Small networks' folds can also be `shared` among processes on one card.
    """
    if not (own := own_card(device)):
        return [train(fold, "cpu", 1) for fold in range(folds)]
    cards, threads = find_cards(device), min(workers, joblib.cpu_count())
    if together > 1:
        first, usable = cards[0], {card.index for card in find_cards("auto")}
        if not usable.issuperset(range(first.index, first.index + together)):
            raise InputError(
                f"segmenter.devices={together} needs so many GPUs from {first.device} on, and "
                f"torch can use {len(usable)} in all. Lower it."
            )
        return [train(fold, first.device, threads) for fold in range(folds)]
    places = sum(card.processes for card in cards) if shared else len(cards)
    if (count := min(places, folds, workers)) == 1:
        return [train(fold, own.device, threads) for fold in range(folds)]

    def share(turn: int) -> dict[int, T]:
        card = cards[(cards.index(own) + turn) % len(cards)]
        with quiet():
            return {
                fold: train(fold, card.device, max(1, threads // count))
                for fold in range(turn, folds, count)
            }

    trained: dict[int, T] = {}
    pool = joblib.Parallel(count, backend="loky", return_as="generator", **worker_options())
    with progress(f"Training the segmenter in {count} processes", count) as advance:
        for found in pool(joblib.delayed(share)(turn) for turn in range(count)):
            trained |= found
            advance()
    return [trained[fold] for fold in range(folds)]
