"""What a release holds, what it costs, and what it refuses."""

import json
import re
import struct
from importlib.resources import files

import dp_accounting
import numpy as np
import pandas as pd
import pytest
from table.people import ROLES, SHORT, command, people, saved, table

import dpfair
from dpfair.data.builtin.adult import COLUMNS
from dpfair.errors import UserError
from dpfair.privacy.randomness import Randomness
from dpfair.publish import make
from dpfair.publish.card import WEAK_MODEL

FRAME = people(4_000)
NEW = people(4_000, seed=1)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def gap_in(accepted, sex):
    return abs(accepted[sex == "Male"].mean() - accepted[sex == "Female"].mean())


def adult(part):
    path = files("dpfair.data.builtin") / "files" / "adult" / f"adult.{part}.gz"
    frame = pd.read_csv(str(path), names=COLUMNS, skipinitialspace=True, comment="|", na_values="?").dropna()
    return frame.assign(income=frame["income"].str.rstrip("."))


def test_adult_as_a_bare_table_at_epsilon_1(tmp_path, monkeypatch):
    monkeypatch.undo()  # the operating system's own keys
    path, test = saved(adult("data"), tmp_path), adult("test")
    setting = f"dataset=table dataset.path={path} dataset.target=income dataset.groups=[sex] privacy.epsilon=1"
    figures, weights = [], set()
    for number in range(3):
        model = dpfair.make_release(f"{setting} fairness=thresholds fairness.bound=0.03 out={tmp_path}/{number}")
        predicted = model.predict(test)
        figures.append([(predicted == test["income"]).mean(), gap_in(predicted == ">50K", test["sex"])])
        weights.add(contents(model.folder)["weights.safetensors"])
    accuracy, gap = np.mean(figures, axis=0)
    assert accuracy >= 0.833 and gap <= 0.035
    assert len(weights) == 3


@pytest.mark.parametrize(
    ("overrides", "mitigation"),
    [
        (["fairness=thresholds", "privacy.epsilon=2"], ["thresholds"]),
        (["fairness=reweighing", "optimizer=dpsgd_global_adapt"], ["reweighing"]),
        (["fairness=reject_option", "optimizer=dpsgd_f"], ["reject_option"]),
        (["privacy.delta=1e-7"], []),
    ],
)
def test_dp_accounting_confirms_the_total_from_the_parts(release, overrides, mitigation):
    ledger = json.loads(contents(release(FRAME, *overrides).folder)["privacy.json"])
    encoding = ["labels and groups", "column types and categories", "numeric steps"]
    names = ["number of people", *encoding, "model card", *mitigation, "training"]
    assert [part["name"] for part in ledger["parts"]] == names
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=1e-3)
    for part in ledger["parts"]:
        event = dp_accounting.GaussianDpEvent(part["noise_multiplier"])
        if part["mechanism"] == "poisson_sampled_gaussian":
            event = dp_accounting.PoissonSampledDpEvent(part["sample_rate"], event)
        accountant.compose(event, part.get("steps", 1))
    epsilon = accountant.get_epsilon(ledger["delta"] - sum(part.get("delta", 0) for part in ledger["parts"]))
    budget = 2 if "privacy.epsilon=2" in overrides else 5
    assert 0.9 * ledger["epsilon"] < epsilon <= ledger["epsilon"] + 2e-3
    assert 0.99 * budget < ledger["epsilon"] <= budget


def test_what_only_one_person_has_leaves_no_trace(tmp_path):
    frame = FRAME.astype(object)
    frame.loc[0, ["job", "sex", "note", "since"]] = "Zebratamer", "Quokka", "Axolotl", "1851-03-14"
    frame.loc[0, ["income", "age"]] = 987654321987.0, -765432.0
    frame.loc[1, "approved"], frame.loc[2, "approved"], frame.loc[3, "sex"] = "Narwhal", "yEs", "mALe"
    (tmp_path / "secret-folder").mkdir()
    path = tmp_path / "secret-folder" / "secret-name.csv"
    path.write_bytes(b"Patients of Dr Okapi\n" + frame.to_csv(index=False).encode())
    model = dpfair.make_release(table(path, "fairness=thresholds", "seed=424242", f"out={tmp_path / 'out'}"))
    everything = b"\n".join(contents(model.folder).values())
    for word in ("zebratamer", "quokka", "axolotl", "narwhal", "okapi", "secret", tmp_path.name, "seed"):
        assert word.encode() not in everything.lower()
    assert b"yEs" not in everything and b"mALe" not in everything
    assert not re.search(rb"(?<![\w.])(987654|9\.87654|765432|424242|1851\b)", everything)
    assert struct.pack("d", 987654321987.0) not in everything
    edges = {column.name: column.levels.edges for column in model.encoding.inputs if not column.keys}
    assert max(edges["income"]) < 1e6 and min(edges["age"]) >= 10 and min(edges["since"]) >= 2000


def test_no_exact_count_or_metric_is_published(release, monkeypatch):
    monkeypatch.undo()
    models = [release(FRAME, "privacy.epsilon=1", "seed=1") for _ in range(3)]
    counts = [256 / model.privacy["parts"][-1]["sample_rate"] for model in models]
    assert len(set(counts)) == 3 and all(1e-6 < abs(count - len(FRAME)) < 300 for count in counts)
    shares = [re.findall(r"\| (?:Female|Male) \| (\S+) ", model.card) for model in models]
    assert len({tuple(share) for share in shares}) > 1


def test_all_randomness_is_cryptographic(release, monkeypatch):
    drawn, original = {}, Randomness.generator

    def generator(self, purpose):
        made = original(self, purpose)
        drawn[purpose] = type(made.bit_generator).__name__
        return made

    monkeypatch.setattr(Randomness, "generator", generator)
    release(FRAME, "fairness=thresholds", "seed=3")
    assert set(drawn.values()) == {"ChaCha"} and len(drawn) > 10


def test_the_cards_figures_are_the_true_ones_within_their_margins(fair):
    frame = people(6_000)
    predicted = fair.predict(frame)
    for sex in ("Female", "Male"):
        row = next(line for line in fair.card.splitlines() if line.startswith(f"| {sex} "))
        own, accepted, deserving = frame["sex"] == sex, predicted == "Yes", frame["approved"] == "Yes"
        true = [own, (accepted == deserving)[own], accepted[own], accepted[own & deserving], accepted[own & ~deserving]]
        for (value, margin), exact in zip(re.findall(r"([\d.]+)% ± ([\d.]+)", row), true, strict=True):
            assert abs(float(value) - 100 * exact.mean()) < 3 * float(margin) + 0.2
    assert "Assumed public" in fair.card and "tuned in a study of the same data are not covered" in fair.card


def test_names_and_values_stay_text_in_the_card_and_the_predictions(release, tmp_path):
    names = ["<script>", "![x](http://a.invalid/x)", "50%_a&b | `c`"]
    frame = FRAME.assign(sex=np.resize(names, len(FRAME))).replace({"Yes": "=1+1", "No": "<b>"})
    frame = frame.rename(columns={"job": "<img src=x>", "note": "@note\n# <i>"})
    model = release(frame)
    assert not re.search(r"<|!\[|://(?<!\\://)|\n# .*i", model.card.partition("\n")[2])
    assert "&lt;script&gt;" in model.card and r"50%\_a&amp;b \| \`c\`" in model.card
    assert set(model.predict(frame)) == {"=1+1", "<b>"}
    lines = command("predict", model.folder, saved(frame, tmp_path)).stdout.splitlines()
    assert {line.partition(",")[0] for line in lines[1:]} == {"'=1+1", "<b>"}


def test_a_person_with_many_rows_counts_once(release):
    frame = pd.concat([FRAME, *[FRAME[:1].assign(job="Zebratamer", sex="Quokka")] * 1_000], ignore_index=True)
    model = release(frame, "dataset.person=id")
    assert model.privacy["neighbours"] == "one person added or removed"
    assert 256 / model.privacy["parts"][-1]["sample_rate"] == pytest.approx(len(FRAME), abs=80)
    assert not re.search(rb"zebratamer|quokka", b"".join(contents(model.folder).values()).lower())
    assert "id" not in model.feature_names_in_


def test_several_classes(release):
    def graded(frame):
        return frame.assign(approved=pd.cut(frame["age"], [0, 40, 60, 99], labels=["Low", "Mid", "High"], right=False))

    model, new = release(graded(FRAME), "fairness=rate_constraint"), graded(NEW)
    assert model.classes_.tolist() == ["High", "Low", "Mid"]
    assert model.score(new, new["approved"]) > 0.85
    np.testing.assert_array_equal(model.classes_[model.predict_proba(new).argmax(axis=1)], model.predict(new))


def test_a_small_table_works_on_the_defaults(tmp_path):
    model = dpfair.make_release([*ROLES, f"out={tmp_path / 'out'}"], data=FRAME[:500])
    assert model.score(NEW, NEW["approved"]) > 0.72


def test_a_table_too_small_for_its_budget_is_helped_by_a_schema(release, tmp_path):
    with pytest.raises(UserError, match=r"too small for privacy.epsilon=0.5.*dataset.schema=FILE"):
        release(FRAME[:400], "privacy.epsilon=0.5")
    (tmp_path / "schema.yaml").write_text(
        "columns: {approved: [No, Yes], sex: [Female, Male], income: {edges: [35000]}}"
    )
    declared = f"dataset.schema={tmp_path / 'schema.yaml'}", "dataset.ignore=[id,age,job,since,note]"
    model = release(FRAME[:700], "privacy.epsilon=0.5", *declared)
    assert [part["name"] for part in model.privacy["parts"]] == ["number of people", "model card", "training"]
    assert model.score(NEW, NEW["approved"]) > 0.7
    assert "the declared values or edges of approved, sex, income" in model.card


@pytest.mark.parametrize("rows", [600, 1_500, 4_000])
def test_a_useless_model_says_so_though_it_fits_its_own_rows(rows, tmp_path, capsys, fair):
    frame = FRAME[:rows].assign(approved=np.random.default_rng(0).choice(["No", "Yes"], rows))
    model = dpfair.make_release([*ROLES, f"out={tmp_path / 'out'}"], data=frame)
    assert model.score(frame, frame["approved"]) > 0.52
    assert WEAK_MODEL in capsys.readouterr().err and "**Warning.**" in model.card
    assert "**Warning.**" not in fair.card


def test_the_default_delta_shrinks_for_a_large_table_and_a_typed_one_is_refused(release):
    frame = pd.concat([FRAME[["sex", "job", "approved"]]] * 30)
    model = release(frame)
    assert model.privacy["delta"] == 1e-6 and "Delta is 1e-06" in model.card
    with pytest.raises(UserError, match="at least 1 / rows"):
        release(frame, "privacy.delta=1e-5")


def test_a_built_in_table_is_released_with_its_public_schema(tmp_path):
    model = dpfair.make_release(["dataset=adult", "dataset.smoothing=0.5", "fairness=thresholds", f"out={tmp_path}/a"])
    assert [part["name"] for part in model.privacy["parts"]][:2] == ["number of people", "model card"]
    test = adult("test")
    assert model.encoding.smoothing == 0.5 and model.score(test, test["income"]) > 0.83


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["optimizer=sgd"], "not private"),
        (["dataset.encoding=demelius"], "outside the budget"),
        (["fairness=reject_option", "fairness.accounted=false"], "outside epsilon"),
        (["optimizer.lr=0.1,0.2"], "a release is one model"),
        (["dataset=mnist"], "no public schema"),
    ],
)
def test_what_has_no_ledger_entry_is_refused_and_leaves_nothing(overrides, message, tmp_path):
    with pytest.raises(UserError, match=message):
        dpfair.make_release([*overrides, f"out={tmp_path / 'out'}"])
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(release, tmp_path, monkeypatch):
    first = release(FRAME)
    before = contents(first.folder)
    (tmp_path / "file").write_text("mine")
    for taken in (first.folder, tmp_path / "file"):
        with pytest.raises(UserError, match="never overwrites"):
            release(FRAME, f"out={taken}")
    assert contents(first.folder) == before and (tmp_path / "file").read_text() == "mine"

    monkeypatch.chdir(tmp_path)
    folders = [dpfair.make_release([*ROLES, *SHORT], data=FRAME).folder.name for _ in range(2)]
    assert folders == ["table-release", "table-release-2"]


def test_a_folder_that_appears_during_training_is_kept(tmp_path):
    def intrude(share):
        (tmp_path / "out").mkdir(exist_ok=True)
        (tmp_path / "out" / "mine").write_text("mine")

    with pytest.raises(UserError, match="never overwrites"):
        make.publish([*ROLES, *SHORT, f"out={tmp_path / 'out'}"], FRAME, [], print, intrude)
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "mine"]


def test_the_commands_take_the_same_overrides(tmp_path):
    frame = FRAME.rename(columns={"approved": "default"}).replace({"Yes": "yes", "No": "no"})
    saved(frame.assign(race=np.resize(["A", "B", "C"], len(frame))), tmp_path, "loans.csv")
    saved(NEW.assign(race="A").iloc[:50, ::-1], tmp_path, "new.csv")
    overrides = "dataset=table dataset.path=loans.csv dataset.target=default dataset.positive=yes"
    for name in ("train", "release"):
        done = command(name, *overrides.split(), "dataset.groups=[sex,race]", cwd=tmp_path)
        assert done.returncode == 0 and "Female, B" in done.stdout, done.stderr
    header, *lines = command("predict", "outputs/loans-release", "new.csv", cwd=tmp_path).stdout.splitlines()
    assert header == "prediction,score" and len(lines) == 50
    assert all(label == ("yes" if float(score) > 0.5 else "no") for label, score in (x.split(",") for x in lines))
    refused = command("predict", "outputs", "new.csv", cwd=tmp_path)
    assert (refused.returncode, refused.stdout) == (2, "") and refused.stderr.startswith(
        "Error: outputs is not a release"
    )
