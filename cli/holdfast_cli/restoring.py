"""Carrying out a restore, for `holdfast restore` and the console."""

from holdfast_cli.errors import CommandError
from holdfast_common.kube.errors import KubeError
from holdfast_inspect.restoring import Restoration
from holdfast_inspect.session import Session
from holdfast_recycle_bin.facade import Restorer, Step, reattach, take_back


async def restore(
    session: Session, plan: Restoration, patience: float, *, with_status: bool = False
) -> list[Step]:
    """Carry out a restore, and return what has become of each object."""
    done = []
    for held in plan.held:
        try:
            done.append(await take_back(session.client, held, patience))
        except KubeError as error:
            raise CommandError(
                f"{held.step.label} was not restored: {error}. Nothing is lost; "
                "run this again once that is mended"
            ) from None
    done += await Restorer(session.client, patience, with_status=with_status).run(plan.steps)
    try:
        await reattach(session.client, plan.survivors, done)
    except KubeError as error:
        raise CommandError(
            f"some objects still name a deleted owner, and may be collected: {error}. "
            "Run this again once that is mended"
        ) from None
    return done
