"""What the tests of `review` share."""

import json


def review(repository, *args, reviews=None):
    """The JSON report against `main`, with the exit status as `status`."""
    if reviews is not None:
        text = reviews if isinstance(reviews, bytes) else json.dumps(reviews).encode()
        (repository.path.parent / "reviews").write_bytes(text)
        args += ("--reviews", str(repository.path.parent / "reviews"))
    ran = repository.run("review", "--base", "main", "--format", "json", *args)
    assert ran.status in (0, 1), ran.err
    return ran.json | {"status": ran.status}


def on_main(repository, files):
    """Commit to `main`, and start the change anew from there."""
    repository.git("checkout", "-q", "main")
    repository.commit(files)
    repository.git("checkout", "-q", "-B", "change")


def meanwhile_on_main(repository, files):
    """Commit to `main`, and leave the change behind."""
    repository.git("checkout", "-q", "main")
    repository.commit(files)
    repository.git("checkout", "-q", "change")


def rest(commit, state="APPROVED", login="owner", id=7):
    return {"user": {"login": login, "id": id}, "state": state, "commit_id": commit}


def places(report):
    return [(each["code"], each["path"], each["line"]) for each in report["findings"]]


def entries(report):
    return [(each["op_type"], each["change"]) for each in report["whitelist_changes"]]


def lost(repository, *args):
    return [(loss["kind"], loss["message"]) for loss in review(repository, *args)["coverage_lost"]]


def swap(repository, path, old, new):
    text = (repository.path / path).read_text()
    assert old in text
    return repository.write({path: text.replace(old, new, 1).encode()})
