import pytest

from housekey.common.errors import HousekeyError, NotFoundError, StateError

IDEA = {
    "title": "Renew the passport",
    "reason": "It ends in May.",
    "prompt": "Find a date.",
    "labels": ["private", "untrusted"],
}


def test_a_goal_keeps_tasks_and_progress_across_runs_and_starts_nothing(scheduler):
    tasks = [{"text": "Book the van", "deadline": "2026-01-07"}, {"text": "Pack"}]
    scheduler.call("CreateGoal", title="Move", purpose="Be in Graz by June.", tasks=tasks)
    scheduler.pass_time(days=30)
    assert (scheduler.fired, scheduler.slots("")) == ([], [])

    change = {
        "progress": "Boxes\nbought.",
        "finish_tasks": [2],
        "add_tasks": [{"text": "Book the van"}, {"text": "Tell the bank"}],
    }
    scheduler.call("UpdateGoal", goal="Move", labels=["untrusted"], **change)
    scheduler.add(every="1d", goal="Move")
    scheduler.pass_time(days=1)
    work = scheduler.finish()
    assert work["goal"].splitlines()[1:] == [
        "Be in Graz by June.",
        "Open task 1: Book the van (due 2026-01-07, overdue)",
        "Open task 3: Tell the bank",
        "Progress on 2026-02-04: Boxes bought.",
    ]
    assert work["labels"] == ["private", "untrusted"]
    assert scheduler.call("UpdateGoal", goal="Move", accept=True, state="done")["goal"]["labels"] == []
    assert scheduler.call("ListGoals")["goals"] == []
    with pytest.raises(StateError, match="serves this goal"):
        scheduler.call("DeleteGoal", goal="Move")


def test_a_faulty_change_to_a_goal_changes_nothing(scheduler):
    before = scheduler.call("CreateGoal", title="Move")["goal"]
    for complaint, change in {
        "no task 4": {"finish_tasks": [4]},
        "not a time": {"add_tasks": [{"text": "x", "deadline": "soon"}]},
    }.items():
        with pytest.raises(HousekeyError, match=complaint):
            scheduler.call("UpdateGoal", goal="Move", progress="Some.", **change)
    with pytest.raises(NotFoundError):
        scheduler.add(every="1d", goal="Stay")

    assert scheduler.call("GetGoal", goal=before["id"])["goal"] == before


def test_an_idea_does_nothing_until_it_is_accepted(scheduler):
    once = scheduler.call("CreateIdea", idea=IDEA)["idea"]
    weekly = scheduler.call("CreateIdea", idea=IDEA | {"title": "Weekly", "schedule": {"cron": "0 9 * * 1"}})["idea"]
    scheduler.pass_time(days=30)
    assert (scheduler.fired, scheduler.call("ListRoutines")["routines"]) == ([], [])

    scheduler.call("AcceptIdea", id=once["id"])
    scheduler.pass_time(days=30)
    work = scheduler.finish()
    assert (work["step"], work["labels"], work["spec"]["grants"], scheduler.fired) == (
        {"prompt": "Find a date."},
        ["private"],
        [],
        [],
    )
    assert scheduler.call("AcceptIdea", id=weekly["id"])["routine"]["trigger"] == "cron 0 9 * * 1"
    with pytest.raises(StateError, match="accepted already"):
        scheduler.call("AcceptIdea", id=once["id"])


def test_a_dismissed_idea_does_not_come_back(scheduler):
    scheduler.call("DismissIdea", id=scheduler.call("CreateIdea", idea=IDEA)["idea"]["id"])

    assert scheduler.call("CreateIdea", idea=IDEA)["idea"]["state"] == "dismissed"
    assert scheduler.call("ListIdeas")["ideas"] == []


def test_the_feed_pages_newest_first_and_keeps_notes_apart(scheduler):
    for title in ("one", "two", "three", "three"):
        scheduler.call("CreateFeedItem", item={"title": title, "text": "Text.", "sources": ["https://web.test/"]})
    scheduler.call("CreateFeedItem", item={"title": "mine", "text": "Text.", "kind": "FEED_KIND_NOTE"})
    with pytest.raises(HousekeyError, match="source"):
        scheduler.call("CreateFeedItem", item={"title": "rumour", "text": "Text."})
    first = scheduler.call("ListFeedItems", page_size=2)
    scheduler.call("MarkFeedRead", ids=[first["items"][0]["id"]])

    def titles(**filters):
        return [item["title"] for item in scheduler.call("ListFeedItems", **filters)["items"]]

    assert titles(page_token=first["next_page_token"]) == ["one"]
    assert (titles(unread_only=True), titles(kind="note")) == (["two", "one"], ["mine"])


def test_research_reports_to_the_feed_alone_and_starts_afresh_when_its_sources_change(scheduler):
    scheduler.add(every="1d", sources=["web", "goals"])
    scheduler.pass_time(days=1)
    key = scheduler.fired[0].conversation_key
    scheduler.finish(result="Found one.")
    scheduler.edit(every="1d", sources="goals", prompt="Work.")
    scheduler.pass_time(days=1)

    assert (scheduler.messages(), len(scheduler.call("ListFeedItems")["items"])) == ([], 1)
    assert scheduler.fired[0].conversation_key != key
