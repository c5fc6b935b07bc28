"""`coward withdraw`: quarantining a site, and taking its contribution out of the model."""

import shlex

from coward.errors import InputError
from coward_server.admin.assurance import NO_WAY_BACK, advise, kept_before
from coward_server.admin.sites import find
from coward_server.storage.folder import Folder


def withdraw(folder: Folder, name: str, reason: str = "") -> list[str]:
    """Returns what to tell the operator. A running server does the subtraction, as its round closes."""
    ledger, settings, root = folder.ledger, folder.settings(), shlex.quote(str(folder.root))
    with ledger.transaction():
        site = find(folder, name).name
        holding, summed = ledger.holdings().get(site), ledger.withdrawable().get(site, 0)
        if holding and holding.in_model and not summed:
            before = kept_before(folder, holding.first_round or 0)
            way = NO_WAY_BACK if before is None else f"Quarantine it, and run `coward rollback {root} --round {before}`"
            raise InputError(
                f"the {holding.in_model} updates of {site} are in no sum: they date from before sums were kept, from "
                f"another defence than coward, or from past contribution_gb. {way}"
            )
        ledger.ask_to_withdraw(site, reason or "by hand")
    if folder.is_held():
        return [f"{site} is in quarantine. The server takes its {summed} updates out as the round in progress closes."]

    from coward_server.rounds.commit import Committer
    from coward_server.rounds.inspector import Inspector

    with folder.held():
        committer = Committer(folder, lambda: settings, Inspector(folder, settings))
        if not committer.withdraw():
            lines = [f"{site} is in quarantine. No update of it was taken out of the model."]
        else:
            head = ledger.head()
            healed = head.number + head.healing
            more = f"`coward set {root} rounds={healed}`, then " if committer.last_round() < healed else ""
            lines = [
                f"{site} is in quarantine, and round {head.number} took {summed} of its updates out of the model.",
                f"The model needs {head.healing} rounds to heal: run {more}`coward serve {root}` with the sites.",
            ]
    return lines + ([f"Warning: {advice}"] if (advice := advise(folder)) else [])
