"""Keeping Secret values out of messages. Other packages use `redactor` and `api_errors`."""
