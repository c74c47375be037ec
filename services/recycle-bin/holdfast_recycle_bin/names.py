"""The labels, annotations and finalizer of the recycle bin."""

#: The label on the bin's Secrets and on its checkpoint. Its value tells instances apart.
BIN = "holdfast.dev/recycle-bin"
RECORDS_TYPE = "holdfast.dev/deleted"
#: The annotation that holds the checkpoint, on a Lease.
CHECKPOINT = "holdfast.dev/checkpoint"

# These annotations are on the bin's Secrets.
SHARE = "holdfast.dev/share"
SIZE = "holdfast.dev/size"
WRITTEN_AT = "holdfast.dev/written-at"

#: The finalizer by which a deleted claim waits until its volume is safe.
KEEP_VOLUME = "holdfast.dev/keep-volume"
#: On a volume that the bin has set to Retain: its own policy, and when it gets that back.
OWN_POLICY = "holdfast.dev/reclaim-policy"
KEPT_UNTIL = "holdfast.dev/kept-until"

#: On a restored object: the UID of the one that it stands for.
RESTORED_FROM = "holdfast.dev/restored-from"
#: The type of the Secret that holds an object while its deletion is being taken back.
COPY_TYPE = "holdfast.dev/restoring"
