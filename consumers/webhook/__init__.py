"""The `webhook` consumer: status as signed CloudEvents over HTTP."""
