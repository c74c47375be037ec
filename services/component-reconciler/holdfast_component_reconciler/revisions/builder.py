"""Making a revision's content: a render, which may continue what someone else has deployed."""

import dataclasses
from pathlib import Path

from holdfast_common.kube.errors import Forbidden
from holdfast_component_reconciler.api.bookkeeping import RenderedAs
from holdfast_component_reconciler.api.digests import digest_of
from holdfast_component_reconciler.api.inputs import Inputs
from holdfast_component_reconciler.api.inventory import SECRET, Inventory, id_of
from holdfast_component_reconciler.api.names import OPERATOR
from holdfast_component_reconciler.api.revision import Content, Origin, Rendered
from holdfast_component_reconciler.api.status import Status
from holdfast_component_reconciler.plan.data import ClaimUse
from holdfast_component_reconciler.render import lookups
from holdfast_component_reconciler.render.functions import TemplateFunctions
from holdfast_component_reconciler.render.helm import hooks
from holdfast_component_reconciler.render.helm.chart import Release
from holdfast_component_reconciler.render.renderer import FetchChart, Render, Renderer
from holdfast_component_reconciler.takeover import helm_release, rebuild
from holdfast_component_reconciler.takeover.helm_values import as_installed
from holdfast_component_reconciler.takeover.survivors import Survivors, survivors, was_installed


class RevisionBuilder:
    """Builds one new revision's content, rendering its artifact as often as that takes."""

    def __init__(
        self,
        renderer: Renderer,
        root: Path,
        inputs: Inputs,
        functions: TemplateFunctions,
        status: Status,
        inventory: Inventory,
        *,
        takes_over: bool,
        fetch_chart: FetchChart | None,
    ) -> None:
        """Set up the build.

        `functions` has the new revision's number. `inventory` is that of the running one.
        """
        #: There is no running revision, but the objects of an earlier one.
        self._resuming = False
        self._renderer = renderer
        self._root = root
        self._fetch_chart = fetch_chart
        self._takes_over = takes_over
        self._inputs = inputs
        self._functions = functions
        self._status = status
        self._inventory = inventory
        self._applied = bool(len(inventory) or status.last_applied_digest or status.stored_revision)
        number, helm = functions.status.revision, status.helm_release
        installs = number <= 1 or not self._applied or _is_before_its_first_hooks(status, inventory)
        self._as = RenderedAs(number, not helm and installs)
        if helm:
            self._as = self._as._replace(number=helm.helm_revision + number - helm.number)
        self._release: Release | None = None
        self._live: helm_release.LiveRelease | None = None
        #: The Component's identity may not read Helm's records.
        self._may_not_see = False

    async def content(self, needed: rebuild.Rebuild | None) -> Content:
        functions, component = self._functions, self._functions.component
        running = self._status.stored_revision
        if needed and needed.same_revision:
            number = self._status.revision
            self._as = (
                running.rendered_as
                if running and running.digest
                else RenderedAs(number, number <= 1)
            )
            if (
                running and running.digest and self._as.install
            ):  # back then, its lookups found none of our objects
                functions.hidden = self._inventory
        first, deployed = await self._render(), self._inventory
        if (found := await self._survivors(first, needed)) is not None:
            deployed, needed = found.inventory, rebuild.FROM_LIVE_OBJECTS
            if await self._resume(first, found):
                first = await self._render()
        objects, later = self._sorted_out(first)
        if not needed and self._takes_over and self._would_lock_out_data(first):
            needed = rebuild.PASSWORDS
        if needed and first.templated and len(deployed):
            objects = await rebuild.as_applied(objects, self._again, deployed, needed, functions)
        if self._may_not_see:
            await helm_release.refuse_unseen(objects, component, await functions.clusters.target())
        takeover = None
        if live := self._live:
            if (live.chart, live.values) == (
                first.chart,
                first.values or self._inputs.references.values,
            ):
                objects = as_installed(objects, await self._again(), live.objects)
            target = await functions.clusters.target()
            takeover = await helm_release.takeover_of(live, objects, component, target)
        return Content(
            self._inputs.render_digest(component),
            component.target_namespace,
            component.spec.kube_config,
            lookups.record(functions, (*objects, *later)),
            tuple(sorted(first.secrets)),
            lookups.without_bindings(objects, functions),
            self._as,
            later,
            from_helm=bool(takeover or self._status.helm_release),
            takeover=takeover,
            warnings=first.warnings,
            origin=self._origin(first, objects),
            generated=first.generated,
        )

    async def _survivors(self, render: Render, needed: rebuild.Rebuild | None) -> Survivors | None:
        """Find the existing objects, if one may have a generated value that the inventory lacks."""
        if not (self._takes_over and render.depends_on_the_past) or (
            needed and needed.same_revision
        ):
            return None
        namespace = self._functions.component.target_namespace
        target = await self._functions.clusters.target()
        if self._applied and not needed:
            returning = [
                rendered
                for rendered in render.objects
                if (id_ := id_of(rendered.body, namespace)).type == SECRET
                if id_.name in render.generated
                if not ((item := self._inventory.get(id_)) and item.digest)
            ]
            if not len((await survivors(returning, namespace, target)).inventory):
                return None
        anyones = self._functions.component.is_taken_over and not self._applied
        return await survivors(render.objects, namespace, target, anyones=anyones)

    def _would_lock_out_data(self, render: Render) -> bool:
        """Tell whether an upgrade may have drawn a new password for data that has the old one."""
        component = self._functions.component
        namespace = component.target_namespace
        if component.spec.data_policy == "Delete":
            return False
        for body in (rendered.body for rendered in render.objects):
            id_ = id_of(body, namespace)
            item = self._inventory.get(id_) if id_.type == SECRET else None
            if item and id_.name in render.generated and not rebuild.is_original(body, item):
                use = ClaimUse.of(render.objects, namespace, id_.namespace)
                if any(use):
                    return True
        return False

    async def _resume(self, render: Render, found: Survivors) -> bool:
        """Go on from an install that has left objects. True if the chart is to be rendered anew."""
        if len(self._inventory):
            return False
        namespace = self._functions.component.target_namespace
        target = await self._functions.clusters.target()
        self._resuming = await was_installed(found, render.objects, namespace, target)
        if not (self._resuming and self._release and self._release.install):
            return False
        self._as = self._as._replace(install=False)
        self._release = dataclasses.replace(self._release, install=False)
        return True

    def _origin(self, render: Render, objects: tuple[Rendered, ...]) -> Origin | None:
        if not render.read:
            return None
        bodies = [rendered.body for rendered in objects]
        return Origin(self._inputs.artifact.identity, render.read, digest_of(bodies))

    async def _render(self) -> Render:
        references = self._inputs.references
        return await self._renderer.render(
            self._root, references, self._functions, self._release_of, self._fetch_chart
        )

    async def _again(self) -> tuple[Rendered, ...]:
        return self._sorted_out(await self._render())[0]

    def _sorted_out(self, render: Render) -> tuple[tuple[Rendered, ...], tuple[Rendered, ...]]:
        namespace = self._functions.component.target_namespace
        return hooks.sorted_out(render.objects, self._inventory, namespace, resuming=self._resuming)

    async def _release_of(self) -> Release:
        self._release = self._release or await self._find_release()
        return self._release

    async def _find_release(self) -> Release:
        component, status = self._functions.component, self._status
        name = component.release_name, component.target_namespace
        if not self._applied and self._takes_over:
            target = await self._functions.clusters.target()
            try:
                self._live = await helm_release.find(component, target, self._renderer.workers)
            except Forbidden:
                self._may_not_see = True
        if not (live := self._live):
            # Charts put Release.Service into selectors, which cannot change, so it stays Helm's.
            by_helm = status.helm_release or component.rendered_like
            return Release(*name, *self._as, "Helm" if by_helm else OPERATOR)
        self._as = RenderedAs(live.revision, not live.installed)
        return Release(*name, *self._as, "Helm")


def _is_before_its_first_hooks(status: Status, inventory: Inventory) -> bool:
    """Whether an install has got no further than its pre-install hooks, so that none is there."""
    running = status.stored_revision
    if not running or not running.rendered_as.install or status.last_applied_digest:
        return False
    return not any(item.last_applied_at for item in inventory if item.apply_order >= 0)
