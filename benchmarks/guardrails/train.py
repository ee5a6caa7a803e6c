"""Makes the weights and fingerprints that ship with the detectors."""

from pathlib import Path

import click
import numpy as np

from agents_stream.grounding.encoder import DEFAULT_ENCODER, MULTILINGUAL_ENCODER
from agents_stream.guardrails.detectors import corpus, weights
from agents_stream.guardrails.detectors.fingerprints import fingerprints
from agents_stream.guardrails.detectors.folding import fold
from agents_stream.guardrails.detectors.languages import MULTILINGUAL
from benchmarks.guardrails import heads
from benchmarks.guardrails.cached_encoder import CachedEncoder
from benchmarks.guardrails.tagger_fit import fit_tagger

FITS = {
    "pii": fit_tagger,
    "harmful_content": lambda folder, encode: heads.harmful_content(folder, encode).weights(),
    "prompt_attack": lambda folder, encode: heads.prompt_attack(folder, encode).weights(),
}
ENCODERS = {"": DEFAULT_ENCODER, MULTILINGUAL: MULTILINGUAL_ENCODER}
NETWORKS = {name + ending: (name, ENCODERS[ending]) for name in FITS for ending in ENCODERS}
LICENCES = [
    *("MIT", "ISC", "BSD-2-Clause", "BSD-3-Clause", "Apache-2.0", "Zlib", "BSL-1.0", "Unlicense"),
    *("GPL-2.0", "GPL-3.0", "LGPL-2.1", "AGPL-3.0", "GFDL-1.3", "MPL-2.0", "EPL-2.0", "EUPL-1.2"),
    *("Artistic-2.0", "CDDL-1.0", "BUSL-1.1", "Elastic-2.0", "OFL-1.1", "LGPL-3.0"),
    *("CC0-1.0", "CC-BY-4.0", "CC-BY-SA-4.0", "CC-BY-NC-4.0"),
]


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice(list(NETWORKS)), help="Fit just these.")
@click.option(
    "--licences",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Fingerprint licences instead, from SPDX's texts in this folder, named like MIT.txt.",
)
def train(folder: Path, only: tuple[str, ...], licences: Path | None) -> None:
    """Fit the detectors to the data in FOLDER."""
    if licences:
        texts = {name: (licences / f"{name}.txt").read_text(encoding="utf-8") for name in LICENCES}
        prints = {name: fingerprints(fold(text).text) for name, text in texts.items()}
        np.savez_compressed(corpus.LICENCES, **prints)
        return
    for name in only or NETWORKS:
        check, encoder = NETWORKS[name]
        fitted = FITS[check](folder, CachedEncoder(encoder))
        np.savez_compressed(weights.FOLDER / f"{name}.npz", **weights.pack(fitted))
        click.echo(f"Fitted {name}.", err=True)


if __name__ == "__main__":
    train()
