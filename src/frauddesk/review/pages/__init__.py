"""The review desk's pages. Every route is in `PAGES`, with the role that it needs."""

from fastapi import FastAPI

from frauddesk.review.pages import (
    accounts,
    case,
    chargebacks,
    entities,
    incidents,
    lead,
    lists,
    payment,
    payments,
    policy,
    queue,
    results,
)
from frauddesk.review.pages.accounts import (
    change_password,
    show_account,
    show_sign_in,
    sign_in,
    sign_out,
)
from frauddesk.review.pages.chargebacks import LARGEST_ANSWERS, LARGEST_FILE
from frauddesk.review.pages.guard import ANYONE, Page, PageGuard
from frauddesk.review.pages.lead import show
from frauddesk.review.pages.policy import LARGEST_POLICY
from frauddesk.review.pages.rendering import static_file
from frauddesk.review.pages.request import Service
from frauddesk.review.people import ADMIN, ANALYST, SUPPORT
from frauddesk.store.log import Write

PAGES = (
    Page("GET", "/static/{name}", ANYONE, lambda visit: static_file(visit.path["name"])),
    Page("GET", "/sign-in", ANYONE, show_sign_in),
    Page("POST", "/sign-in", ANYONE, sign_in, slow=True),
    Page("POST", "/sign-out", SUPPORT, sign_out),
    Page("GET", "/account", SUPPORT, show_account),
    Page("POST", "/account", SUPPORT, change_password, slow=True),
    Page("GET", "/", SUPPORT, queue.show),
    Page("GET", "/search", SUPPORT, entities.search),
    Page("POST", "/search", SUPPORT, entities.search),
    Page("GET", "/payments", SUPPORT, payments.show),
    Page("POST", "/payments/export", ANALYST, payments.export, replays=True),
    Page("GET", "/payments/{payment}", SUPPORT, payment.show),
    Page("POST", "/payments/{payment}/report", SUPPORT, payment.report),
    Page("POST", "/payments/{payment}/withdraw", ANALYST, payment.withdraw),
    Page("GET", "/entities/{entity}", SUPPORT, entities.show),
    Page("POST", "/entities/{entity}/block", ANALYST, entities.block),
    Page("POST", "/filter", ANALYST, queue.narrow),
    Page("POST", "/next", ANALYST, queue.claim_next),
    Page("POST", "/release", ANALYST, queue.release),
    Page("GET", "/cases/{case}", SUPPORT, case.show),
    Page("POST", "/cases/{case}/claim", ANALYST, case.claim),
    Page("POST", "/cases/{case}/renew", ANALYST, case.renew),
    Page("POST", "/cases/{case}/verdict", ANALYST, case.judge),
    Page("POST", "/cases/{case}/note", ANALYST, case.add_note),
    Page("POST", "/cases/{case}/block", ANALYST, case.block),
    Page("POST", "/cases/{case}/take-over", ADMIN, case.take_over),
    Page("GET", "/incidents", ANALYST, incidents.show_list),
    Page("GET", "/incidents/{incident}", ANALYST, incidents.show),
    Page("GET", "/overview", ADMIN, lead.overview),
    Page("GET", "/results", ADMIN, results.show, replays=True),
    Page("POST", "/results", ADMIN, results.save_thresholds, largest=2**18),
    Page("GET", "/model-health", ADMIN, show),
    Page("GET", "/disagreements", ADMIN, lead.disagreements),
    Page("GET", "/record", ADMIN, lead.record),
    Page("POST", "/export/{table}", ADMIN, lead.export),
    Page("GET", "/chargebacks", ADMIN, chargebacks.show),
    Page("POST", "/chargebacks", ADMIN, chargebacks.preview, largest=LARGEST_FILE),
    Page("POST", "/chargebacks/answers", ADMIN, chargebacks.answer, largest=LARGEST_ANSWERS),
    Page("POST", "/chargebacks/remove", ADMIN, chargebacks.remove_waiting),
    Page("POST", "/chargebacks/record", ADMIN, chargebacks.record),
    Page("GET", "/policy", ADMIN, policy.show),
    Page("GET", "/policy/text", ADMIN, policy.show_text),
    Page("GET", "/policy/figures", ADMIN, policy.show_figures, replays=True),
    Page("GET", "/policy/history", ADMIN, policy.show_history),
    Page("POST", "/policy/check", ADMIN, policy.check, largest=LARGEST_POLICY),
    Page("POST", "/policy/preview", ADMIN, policy.preview, largest=LARGEST_POLICY, replays=True),
    Page("POST", "/policy/publish", ADMIN, policy.publish, largest=LARGEST_POLICY),
    Page("POST", "/policy/pause", ADMIN, policy.pause),
    Page("GET", "/lists", ADMIN, lists.show),
    Page("POST", "/lists", ADMIN, lists.add, largest=2**20),
    Page("POST", "/lists/remove", ADMIN, lists.remove),
    Page("GET", "/people", ADMIN, accounts.show_people),
    Page("POST", "/people", ADMIN, accounts.add),
    Page("POST", "/people/change", ADMIN, accounts.change),
)


def add_pages(app: FastAPI, runtime: Service, write: Write) -> None:
    guard = PageGuard(runtime, write)
    for page in PAGES:
        app.add_route(page.path, guard.to(page), [page.method], include_in_schema=False)
    for status in (404, 405):
        app.add_exception_handler(status, guard.no_such_page)
