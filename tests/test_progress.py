from acnegrade import progress
from acnegrade.progress import Progress


def test_the_time_left_leaves_out_the_wait_for_a_model(monkeypatch, capsys):
    clock = iter([0, 600, 610, 620])  # ten minutes to start, and then ten seconds a photo
    with monkeypatch.context() as patch:
        patch.setattr(progress.time, "monotonic", lambda: next(clock))
        patch.setattr(Progress, "style", "lines")
        work = Progress("tokens", 9)
        for _ in range(3):
            work.advance()
    assert capsys.readouterr().out == "tokens: 3 of 9, about 60 s left\n"
