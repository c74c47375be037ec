"""recycle-bin: records what anyone deletes, and keeps the volumes of deleted claims."""
