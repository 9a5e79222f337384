"""A run that cannot go on says why, once, and leaves nothing half-written."""

import traceback

from acnegrade.errors import PREFIX
from acnegrade.workflow.session import last_exception


def message_of(project, *arguments, **options):
    run = project.attempt(*arguments, **options)
    assert run.status != 0
    assert "Traceback" not in run.output
    assert not list(project.folder.rglob(".partial-*"))
    assert run.output.count(PREFIX) == 1, run.output
    return run.output.partition(PREFIX)[2].partition("\n")[0]


def test_of_an_unforeseen_error_the_cause_is_repeated_and_not_its_last_line():
    try:
        raise ValueError("the cause\nSee the manual.")
    except ValueError:
        assert last_exception(f"epoch 1\n{traceback.format_exc()}") == "ValueError: the cause"


def test_a_missing_folder(fresh):
    fresh.configure(cohorts={"clinic": {"folder": "fotos"}})
    assert message_of(fresh).startswith("my data/fotos: no such folder,")
    assert not fresh.results.exists()


def test_an_unknown_key(fresh):
    fresh.configure(models={"lens_grf": {"fusion": {"learnig_rate": 0.1}}})
    assert message_of(fresh) == (
        "config, models.lens_grf.fusion: unknown key `learnig_rate`. Did you mean `learning_rate`?"
    )
    assert not fresh.results.exists()


def test_an_unreadable_photo(fresh):
    photo = fresh.data / "photos/s003_left.jpg"
    photo.write_bytes(photo.read_bytes()[:1500])
    assert message_of(fresh, "audit").startswith(f"{photo}: unreadable photo")
    assert not list(fresh.results.rglob("labels.parquet"))


def test_unreachable_weights(fresh):
    fresh.configure(run=["global"], encoders={"face": {"weights": "timm/resnet18.a1_in1k"}})
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(fresh.folder / "empty")}
    message = message_of(fresh, environment=offline)
    assert message.startswith("Cannot get the weights `timm/resnet18.a1_in1k`")
    assert not (fresh.results / "weights/encoders/face").exists()
    assert not list(fresh.results.rglob("faces/*/*.zarr"))


def test_a_missing_file_of_weights(fresh):
    (fresh.folder / "patch.safetensors").unlink()
    assert message_of(fresh).startswith("patch.safetensors: no such file.")


def test_a_box_file_that_an_oracle_needs_is_missed_before_training(fresh):
    (fresh.data / "boxes/s002_left.xml").unlink()
    assert "there are none for s002_left.jpg" in message_of(fresh, "audit")


def test_a_job_told_to_use_a_gpu_fails_without_one(fresh):
    fresh.configure(run=["global"], device="cuda")
    assert "finds no GPU" in message_of(fresh, environment={"CUDA_VISIBLE_DEVICES": ""})
    assert not list(fresh.results.rglob("faces/*/*.zarr"))
