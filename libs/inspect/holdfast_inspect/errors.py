"""Why a question about a cluster has no answer."""


class InspectionError(Exception):
    """A failure to answer. Its message is complete, and meant for the user."""


class BadQuestion(InspectionError):
    """The question itself is at fault, as with an unknown kind or an unusable kubeconfig."""
