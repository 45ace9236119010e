"""The shirt example."""

import tempfile
from pathlib import Path

from nearkin.cli.output import print_out
from nearkin.cli.terminal import say
from nearkin.drafts import replacing
from nearkin.errors import InputError
from nearkin.model.evaluation import evaluate
from nearkin.model.model import fit
from nearkin.model.shirts import NEW_ROW, shirts_csv
lazy from nearkin.report import figures


def _write_table(path: Path) -> None:
    table = shirts_csv().encode()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.read_bytes() != table:
            raise InputError(f"{path} exists and is not the demo's table. Move it, or choose another folder.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None
    with replacing(path) as file:
        file.write(table)


def run_demo(folder: Path | None) -> None:
    with tempfile.TemporaryDirectory() as spare:
        path = (folder or Path(spare)) / "shirts.csv"
        typed = " ".join(f"{name}={value}" for name, value in NEW_ROW.items())
        _write_table(path)
        head = "\n".join(shirts_csv().splitlines()[:5])
        print_out(f"Which shirt size fits a new customer? shirts.csv holds 400 synthetic ones:\n\n{head}\n...")
        model = fit(path, ignore="id")
        print_out(f"\n$ nearkin explain shirts.csv {typed}\n\n{model.explain(NEW_ROW)}")
        print_out(f"\n$ nearkin evaluate shirts.csv\n\n{evaluate(path, ignore='id')}")
    if folder is None:
        say("", "To try these commands yourself, write the table first: nearkin demo DIR")
        return
    picture = folder / "shirts.png"
    if not picture.exists():
        with replacing(picture) as file:
            figures.save(figures.plot(model, NEW_ROW), file, "png")
    say("", f"The table is {path}, and its picture is {picture}.")
