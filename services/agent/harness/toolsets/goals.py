"""The owner's goals, tasks and feed, your ideas and notes."""

from typing import Literal

from housekey.agent.harness.host import Host
from housekey.agent.harness.outputs import as_data
from housekey.agent.harness.toolsets.routines import call_scheduler
from housekey.v1.feed_pb2 import FEED_KIND_NOTE, FEED_KIND_READING, FEED_KIND_UNSPECIFIED, FeedItem
from housekey.v1.goals_pb2 import GoalTask, UpdateGoalRequest
from housekey.v1.ideas_pb2 import Idea
from housekey.v1.routines_pb2 import Schedule


async def look_up(host: Host, what: Literal["goals", "ideas", "feed", "notes"]) -> str:
    """Read the open goals, the latest ideas, the latest of the feed, or your own notes: goals, ideas, feed or notes."""
    feed = {"read_feed": FEED_KIND_NOTE if what == "notes" else FEED_KIND_UNSPECIFIED}
    return as_data(what, await call_scheduler(host, **{f"read_{what}": True} if what in ("goals", "ideas") else feed))


async def update_goal(
    host: Host,
    title: str,
    purpose: str = "",
    progress: str = "",
    add_tasks: tuple[dict[str, str], ...] = (),
    finish_tasks: tuple[int, ...] = (),
    state: Literal["", "open", "done", "dropped"] = "",
) -> str:
    """Note progress, add tasks like {"text": "Book it", "deadline": "2030-01-31"}, finish tasks by number, or set the
    state to done or dropped. A new title with a purpose makes a goal. A goal starts nothing by itself."""
    tasks = [GoalTask(text=task.get("text", ""), deadline=task.get("deadline", "")) for task in add_tasks]
    change = UpdateGoalRequest(
        goal=title, purpose=purpose, progress=progress, add_tasks=tasks, finish_tasks=finish_tasks
    )
    change.MergeFrom(UpdateGoalRequest(state=f"GOAL_STATE_{state.upper() or 'UNSPECIFIED'}"))  # type: ignore[arg-type]
    return await call_scheduler(host, update_goal=change)


async def propose_idea(
    host: Host, title: str, reason: str, prompt: str, cron: str = "", sources: tuple[str, ...] = ()
) -> str:
    """Offer to do something. If the owner accepts, a run gets the prompt: once, or by the cron schedule."""
    idea = Idea(
        title=title, reason=reason, prompt=prompt, sources=sources, schedule=Schedule(cron=cron) if cron else None
    )
    return await call_scheduler(host, propose_idea=idea)


async def post_to_feed(host: Host, title: str, text: str, sources: tuple[str, ...]) -> str:
    """Leave something for the owner to read when they like. Sources are URLs, or names such as a mail's subject."""
    return await call_scheduler(host, post=FeedItem(kind=FEED_KIND_READING, title=title, text=text, sources=sources))


async def keep_note(host: Host, title: str, text: str) -> str:
    """Keep a private note for your later runs."""
    return await call_scheduler(host, post=FeedItem(kind=FEED_KIND_NOTE, title=title, text=text))


TOOLS = (look_up, update_goal, propose_idea, post_to_feed, keep_note)
