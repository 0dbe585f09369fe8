class ServerError(Exception):
    """A server could not be fetched or started."""


class ApiError(Exception):
    """The API server answered with a status outside 2xx."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
