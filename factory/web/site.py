"""What every route needs to know of the server that it is in."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from assay.factory.home import Home


@dataclass(frozen=True)
class Site:
    home: Home
    is_public: bool = False


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


ThisSite = Annotated[Site, Depends(site_of)]
