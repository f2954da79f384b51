"""The progress bar of a fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from fastmlp._training.monitor import EpochReport


@contextmanager
def progress_bar(max_epochs: int, verbose: bool) -> Iterator[Callable[[EpochReport], None] | None]:
    if not verbose:
        yield None
        return
    with tqdm(total=max_epochs, unit="epoch") as bar:

        def show(report: EpochReport) -> None:
            losses = {"loss": report.loss, "validation_loss": report.validation_loss}
            bar.set_postfix({name: f"{loss:.4g}" for name, loss in losses.items() if loss is not None}, refresh=False)
            bar.update()

        yield show
