"""Puts a shared stack back as it was, so that no test depends on an earlier one."""

import shutil
from contextlib import suppress

import grpc

from housekey.cli.gateway import each
from housekey.v1 import (
    approvals_pb2,
    connections_pb2,
    feed_pb2,
    files_pb2,
    goals_pb2,
    grants_pb2,
    ideas_pb2,
    memory_pb2,
    policy_pb2,
    routines_pb2,
    runs_pb2,
    sites_pb2,
    skills_pb2,
    spaces_pb2,
    triggers_pb2,
)
from tests.support.at_rest import stored
from tests.support.world import CONNECTOR

_UNFINISHED = (runs_pb2.RUN_STATE_QUEUED, runs_pb2.RUN_STATE_RUNNING, runs_pb2.RUN_STATE_PARKED)
_FILES = ("rules.*", "policies", "connectors/*", "persona.md", "personas", "skills", "folders.yaml", "mcp.json")


def tidy(stack):
    """Only records stay: finished runs, the audit log, the ledger of writes and notices."""
    _stop_work(stack.gateway)
    _remove_permissions(stack.gateway)
    _remove_data(stack)
    _remove_connections(stack.gateway)
    _remove_files(stack)
    _remove_skills(stack.gateway)


def cancel_unless_ended(gateway, run):
    """A listed run may end by itself before the call arrives."""
    try:
        gateway.runs.CancelRun(runs_pb2.CancelRunRequest(id=run.id))
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.FAILED_PRECONDITION:
            raise


def _stop_work(gateway):
    for routine in list(each(gateway.routines.ListRoutines, routines_pb2.ListRoutinesRequest())):
        gateway.routines.DeleteRoutine(routines_pb2.DeleteRoutineRequest(routine=routine.id))
    for hook in list(each(gateway.triggers.ListHooks, triggers_pb2.ListHooksRequest())):
        gateway.triggers.DeleteHook(triggers_pb2.DeleteHookRequest(hook=hook.id))
    for run in gateway.runs.ListRuns(runs_pb2.ListRunsRequest(newest_first=True, page_size=30)).runs:
        if run.state in _UNFINISHED:
            cancel_unless_ended(gateway, run)


def _remove_permissions(gateway):
    for approval in list(each(gateway.approvals.ListApprovals, approvals_pb2.ListApprovalsRequest())):
        with suppress(grpc.RpcError):  # it has just been withdrawn with its run
            gateway.approvals.Deny(approvals_pb2.DenyRequest(ids=[approval.id]))
    for grant in list(each(gateway.grants.ListGrants, grants_pb2.ListGrantsRequest())):
        with suppress(grpc.RpcError):  # it has just ended with its routine or its run
            gateway.grants.RevokeGrant(grants_pb2.RevokeGrantRequest(id=grant.id))
    for mark in list(each(gateway.grants.ListMarks, grants_pb2.ListMarksRequest())):
        gateway.grants.DeleteMark(grants_pb2.DeleteMarkRequest(target=mark.target))


def _remove_data(stack):
    gateway, first = stack.gateway, memory_pb2.ListMemoriesRequest(view=memory_pb2.MEMORY_VIEW_ALL, page_size=1)
    gateway.memory.SetPrincipleLearning(memory_pb2.SetPrincipleLearningRequest())
    while memories := gateway.memory.ListMemories(first).memories:
        gateway.memory.ForgetMemory(memory_pb2.ForgetMemoryRequest(id=memories[0].id, keep_transcripts=True))
    with stored(stack.home, "memory") as database, database:
        database.execute("DELETE FROM forgettings")  # or the next test could not import the same
    with stored(stack.home, "authd") as database, database:
        database.execute("DELETE FROM spending_totals")  # or the day's budget runs out
    for file in list(each(gateway.files.ListFiles, files_pb2.ListFilesRequest())):
        gateway.files.DeleteFile(files_pb2.DeleteFileRequest(id=file.id))
    for space in list(each(gateway.spaces.ListSpaces, spaces_pb2.ListSpacesRequest())):
        if space.access == spaces_pb2.SPACE_ACCESS_OWN:
            gateway.spaces.DeleteSpace(spaces_pb2.DeleteSpaceRequest(space=space.id))
    for goal in list(each(gateway.goals.ListGoals, goals_pb2.ListGoalsRequest(include_closed=True))):
        gateway.goals.DeleteGoal(goals_pb2.DeleteGoalRequest(goal=goal.id))
    for idea in list(each(gateway.ideas.ListIdeas, ideas_pb2.ListIdeasRequest())):
        gateway.ideas.DismissIdea(ideas_pb2.DismissIdeaRequest(id=idea.id))
    for item in list(each(gateway.feed.ListFeedItems, feed_pb2.ListFeedItemsRequest())):
        gateway.feed.DeleteFeedItem(feed_pb2.DeleteFeedItemRequest(id=item.id))


def _remove_connections(gateway):
    for site in list(each(gateway.sites.ListSites, sites_pb2.ListSitesRequest())):
        gateway.sites.DeleteSite(sites_pb2.DeleteSiteRequest(host=site.host))
    connections = gateway.connections
    left = [("model", model.role) for model in connections.ListModels(connections_pb2.ListModelsRequest()).models]
    left += [
        (one.connector, one.account)
        for one in each(connections.ListConnections, connections_pb2.ListConnectionsRequest())
    ]
    for connector, account in set(left) - {("acme", "default")}:
        connections.DeleteConnection(connections_pb2.DeleteConnectionRequest(connector=connector, account=account))


def _remove_skills(gateway):
    for skill in list(each(gateway.skills.ListSkills, skills_pb2.ListSkillsRequest())):
        if skill.state == skills_pb2.SKILL_STATE_PROPOSED:
            gateway.skills.RejectSkill(skills_pb2.RejectSkillRequest(id=skill.id))
        else:
            gateway.skills.RemoveSkill(skills_pb2.RemoveSkillRequest(name=skill.name))


def _remove_files(stack):
    shutil.rmtree(stack.home.state / "packages", ignore_errors=True)  # the next test may publish others at their URLs
    acme = stack.home.path / "connectors/acme.yaml"
    for path in [path for pattern in _FILES for path in stack.home.path.glob(pattern) if path != acme]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if acme.read_bytes() != CONNECTOR.encode():
        acme.write_text(CONNECTOR)
    assert not stack.gateway.policy.CheckPolicy(policy_pb2.CheckPolicyRequest()).problems
