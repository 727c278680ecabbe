"""Who serves each RPC, and who may call it. Whatever is not listed is denied."""

# Hosts, then gRPC services, then callers and their RPCs. Spaces divide several names.
# What a `user` may call, the gateway may too, since it passes the call on.
# HarnessService is served to each run on a socket of its own. A `clean-room` gets nothing that would tell it of the
# owner, or let it speak to them.
_TABLE = {
    "gateway": {
        "ChannelService": {
            "user": "SetChannel ListChannels DeleteChannel CreatePairingCode ListPairings PreferPairing DeletePairing "
            "SetSpokenReplies"
        },
        "DoctorService": {"user": "ListFindings"},
        "ImportService": {
            "user": "ImportSource CreateImport ImportItems FinishImport ListImports UndoImport ExportItems"
            " KeepFolder ReleaseFolder"
        },
        "NoticeService": {"user": "ListNotices MarkNoticesRead"},
        "PushService": {"user": "GetPushKey SetPushDevice ListPushDevices DeletePushDevice"},
        "RestoreService": {"user": "GetRestore ConfirmRestore"},
        "TokenService": {"user": "CreateToken ListTokens RevokeToken"},
        "UserService": {
            "user": "CreateUser InviteUser CreateSignInLink ListUsers DeleteUser GetBudget SetBudget GetZone SetZone"
            " GetUser SetUserGroups SetOperator BindUser"
        },
    },
    "agent": {
        "BrowserService": {"user": "GetBrowser TakeOverBrowser SendBrowserInput HandBackBrowser"},
        "FileService": {"user": "CreateFile GetFile ListFiles DownloadFile DeleteFile Transcribe Speak"},
        "PersonaService": {"user": "GetPersona PutPersona DeletePersona"},
        "RunService": {
            "user": "CreateRun GetRun ListRuns ListConversations GetTranscripts CancelRun ResumeRun SteerRun WatchRun"
            " Exec ListSandboxes GetSetup VouchForFolder ScrubTranscripts"
            " GetConversation RenameConversation DeleteConversation"
        },
        "SkillService": {"user": "ListSkills GetSkill PutSkill AcceptSkill RejectSkill UndoSkill RemoveSkill"},
        "SpaceService": {
            "user": "ListSpaces GetSpace PublishSpace QuerySpace GetSpaceFile ListSpaceRevisions RevertSpace"
            " AcceptSpace ShareSpace DeleteSpace DownloadSpace"
        },
    },
    "scheduler": {
        "FeedService": {
            "user agent": "CreateFeedItem ListFeedItems",
            "user": "GetFeedItem MarkFeedRead DeleteFeedItem",
        },
        "GoalService": {"user agent": "CreateGoal GetGoal ListGoals UpdateGoal", "user": "DeleteGoal"},
        "IdeaService": {"user agent": "CreateIdea ListIdeas", "user": "GetIdea AcceptIdea DismissIdea"},
        "RoutineService": {
            "user agent": "CreateRoutine GetRoutine ListRoutines UpdateRoutine DeleteRoutine PauseRoutines"
            " ResumeRoutines PreviewRoutine",
            "user": "RunRoutine PreviewSchedule GetSlot ListSlots ReportDelivery GetProactiveResearch"
            " SetProactiveResearch",
        },
        "TriggerService": {
            "user": "CreateHook ListHooks RotateHook DeleteHook PublishEvent GetEvent ListEvents ListDeadLetters"
            " ReplayDeadLetter DeleteDeadLetter"
        },
        "WorkService": {"agent": "BeginWork ReportWork GetReport", "gateway": "ReceiveWebhook"},
    },
    "memory": {
        "ForgettingService": {"gateway": "PlanForgetting JudgeMentions"},
        "MemoryService": {
            "user": "CreateMemory GetMemory SearchMemories ListMemories CorrectMemory ReviewMemory RestoreMemory"
            " CountMemories UpdateMemory ForgetMemory ImportMemories RunUpkeep GetMemoryStatus"
            " GetPrinciples SetPrincipleLearning"
        },
        "RunMemoryService": {
            "agent": "FindForRun ListForRun CorrectFromRun RecordReads SaveFromRun"
            " RecordTurns ListCorrections EraseConversation"
        },
    },
    "authd": {
        "BudgetService": {"gateway": "ChangeLimits"},
        "ConnectionService": {
            "user": "SetConnection BeginAuthorization FinishAuthorization ConnectCompany SignOut DeleteConnection"
            " SetCommitAuthor"
            " SetModel DiscoverModels GetModel ListModels RotateVaultKey SetConnectorHosts"
            " ConnectApi AddMcpServer RemoveMcpServer ListMcpTools ConfirmMcpTools",
            "user agent": "ListConnections",
        },
        "HookKeyService": {"scheduler": "SetHookKey DeleteHookKey VerifyHookSignature"},
        "IdentityService": {"user": "GetIdentity RotateIdentityKeys"},
        "LedgerService": {"user": "ListEffects GetSpending"},
        "ProxyService": {
            "gateway agent scheduler memory": "OpenProxy CloseProxy",
            "agent": "OfferLinks DescribeLink NoteBrowserState KeepSiteStorage AddProposedConnector "
            "GetProxyCertificate",
        },
        "PushKeyService": {"gateway": "SignForPush"},
        "SiteService": {"user": "SetSite ListSites DeleteSite"},
        "SsoService": {"gateway": "BeginSso FinishSso RenewSso"},
    },
    "sentinel": {
        "ApprovalService": {
            "user agent": "ListApprovals",
            "user": "WatchApprovals GetApproval Approve Deny RequestChanges",
        },
        "AuditService": {"user": "ListAuditEntries WatchAuditEntries VerifyAudit GetReceipt GetAuditKey"},
        "ConnectorFileService": {"authd": "WriteConnectorHosts WriteConnector RemoveConnector"},
        "DecisionService": {
            "gateway agent scheduler memory": "RegisterAttempt EndRun",
            "agent": "AddLabels Decide EndHolds",
            "agent authd": "AwaitDecision",
            "authd": "BatchDecide WorkOutConsequence RecordConnectionChange RecordCostInspection",
            "scheduler": "GrantRoutine",
        },
        "DelegationService": {"user": "CreateDelegation RevokeDelegation", "user authd": "ListDelegations"},
        "GrantService": {
            "user": "CreateGrant RevokeGrant ListSuggestions AcceptSuggestion SetMark ListMarks DeleteMark",
            "user agent": "ListGrants",
        },
        "HeldGrantService": {"gateway": "CountHeldGrants ReleaseHeldGrants"},
        "MembershipService": {"gateway": "SetMemberships GetMemberships SetStanding"},
        "PolicyService": {
            "user authd": "ListConnectors",
            "user": "CheckPolicy TestPolicy ExplainDecision DiffPolicy GetRules SetRules",
        },
    },
    "agent scheduler memory sentinel": {"TransferService": {"gateway": "AddItems RemoveItems DumpItems"}},
    "agent scheduler": {"MentionService": {"gateway": "FindMentions EraseMentions"}},
    "agent scheduler memory authd sentinel": {"ErasureService": {"gateway": "EraseOwner"}},
    "agent scheduler memory authd": {"ZoneService": {"gateway": "CopyZone"}},
    "": {
        "HarnessService": {
            "sandbox clean-room": "GetTask AppendMessage Report BeginStep Finish Escalate Browse",
            "sandbox": "AskOwner Delegate Research SearchHistory LoadSkill ProposeSkill Remember Recall CallScheduler"
            " SendFile FindFiles FetchFile AwaitApproval ProposeConnector AskToConnect"
            " BrowseMemory ReviseMemory RunSpaceSql FetchSpace SendSpace PreviewSpace",
        },
    },
}

CALLERS = {
    f"/housekey.v1.{service}/{rpc}": frozenset(callers.replace("user", "user gateway").split())
    for services in _TABLE.values()
    for service, rows in services.items()
    for callers, rpcs in rows.items()
    for rpc in rpcs.split()
}
HOSTS = {service: hosts.split() for hosts, services in _TABLE.items() for service in services}
PUBLIC = sorted({method.split("/")[1].rpartition(".")[2] for method, callers in CALLERS.items() if "user" in callers})


def served_by(host: str) -> list[str]:
    return PUBLIC if host == "gateway" else [service for service, hosts in HOSTS.items() if host in hosts]


def may_call(caller: str, method: str) -> bool:
    """`method` is gRPC's full name, such as /housekey.v1.RunService/GetRun."""
    return caller in CALLERS.get(method, ())
