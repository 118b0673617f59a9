from release import program, references


def test_the_references_are_those_that_the_program_gives():
    assert references.cog("--check", "--diff") == 0, "Write them again with: make references"


def test_a_reference_that_has_drifted_is_found(tmp_path, monkeypatch, capsys):
    text = references.PAGES[0].read_text("utf-8")
    (copy := tmp_path / "commands.md").write_text(text.replace("--no-edge", "--edgeless"), "utf-8")
    monkeypatch.setattr(references, "PAGES", [copy])
    assert references.cog("--check", "--diff") != 0
    assert "-| `--edgeless`" in capsys.readouterr().out


def test_every_note_is_of_a_command():
    assert references.NOTES.keys() <= program.commands().keys()
