"""SolAr's finalizers, and Holdfast's annotations on a catalog Component."""

FINALIZER = "solar.opendefense.cloud/component-ref"
#: SolAr's own controller puts this on each ComponentVersion.
VERSION_FINALIZER = "solar.opendefense.cloud/componentversion-finalizer"
KEEP_ANNOTATION = "holdfast.dev/keep"
#: A user who removes `keep` leaves this behind, and a whole-object write does not. Its value is
#: the Component's UID, so that it means nothing on a copy.
KEEP_SEEN = "holdfast.dev/keep-seen"
