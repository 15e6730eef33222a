"""The review desk's pages. Every route is in `PAGES`, with the role that it needs."""

from fastapi import FastAPI

from frauddesk.service.console import (
    accounts,
    case,
    health,
    lead,
    listing,
    queue,
    signing,
    uploading,
)
from frauddesk.service.console.door import ANYONE, Door, Page
from frauddesk.service.console.rendering import static_file
from frauddesk.service.console.visit import Service
from frauddesk.store.log import Write
from frauddesk.store.users import ADMIN, ANALYST

PAGES = (
    Page("GET", "/static/{name}", ANYONE, lambda visit: static_file(visit.path["name"])),
    Page("GET", "/sign-in", ANYONE, signing.show),
    Page("POST", "/sign-in", ANYONE, signing.sign_in, slow=True),
    Page("POST", "/sign-out", ANALYST, signing.sign_out),
    Page("GET", "/account", ANALYST, signing.show_account),
    Page("POST", "/account", ANALYST, signing.change_password, slow=True),
    Page("GET", "/", ANALYST, queue.show),
    Page("POST", "/search", ANALYST, queue.search),
    Page("POST", "/next", ANALYST, queue.claim_next),
    Page("POST", "/release", ANALYST, queue.release),
    Page("GET", "/cases/{case}", ANALYST, case.show),
    Page("POST", "/cases/{case}/claim", ANALYST, case.claim),
    Page("POST", "/cases/{case}/renew", ANALYST, case.renew),
    Page("POST", "/cases/{case}/verdict", ANALYST, case.judge),
    Page("POST", "/cases/{case}/note", ANALYST, case.add_note),
    Page("POST", "/cases/{case}/take-over", ADMIN, case.take_over),
    Page("GET", "/overview", ADMIN, lead.overview),
    Page("GET", "/model-health", ADMIN, health.show),
    Page("GET", "/disagreements", ADMIN, lead.disagreements),
    Page("GET", "/record", ADMIN, lead.record),
    Page("POST", "/export/{table}", ADMIN, lead.export),
    Page("GET", "/chargebacks", ADMIN, uploading.show),
    Page("POST", "/chargebacks", ADMIN, uploading.preview, largest=uploading.LARGEST_FILE),
    Page("POST", "/chargebacks/record", ADMIN, uploading.record),
    Page("GET", "/lists", ADMIN, listing.show),
    Page("POST", "/lists", ADMIN, listing.add),
    Page("POST", "/lists/remove", ADMIN, listing.remove),
    Page("GET", "/people", ADMIN, accounts.show),
    Page("POST", "/people", ADMIN, accounts.add),
    Page("POST", "/people/change", ADMIN, accounts.change),
)


def add_pages(app: FastAPI, runtime: Service, write: Write) -> None:
    door = Door(runtime, write)
    for page in PAGES:
        app.add_route(page.path, door.to(page), [page.method], include_in_schema=False)
    for status in (404, 405):
        app.add_exception_handler(status, door.no_such_page)
