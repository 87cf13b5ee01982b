"""Signing in at a provider, and the pages of projects, tokens, the audit log and a runner."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.async_api import expect

from tests.api.transports.browser.steps import agree, button, choice, dialog, faults_of, field, link, rows, told
from tests.conftest import SPARE_VHOST
from tests.support.api_client import data
from tests.support.oidc_provider import oidc_provider, sign_in_with
from tests.support.runs import adding, run_to_end, sums
from tests.support.stack import running_stack
from tests.support.teams import Team


@pytest.fixture(scope="module")
async def provider():
    async with oidc_provider() as provider:
        yield provider


@pytest.fixture(scope="module")
async def stack(chromium, servers, provider):
    async with running_stack(servers, vhost=SPARE_VHOST) as stack:
        await sign_in_with(stack, provider)
        yield stack


async def test_a_person_signs_in_at_the_provider_and_is_back_at_their_page(page, stack, provider):
    async def answer(start, choice):
        await link(page, start).click()
        await link(page, choice).click()

    page.refusals += [401, 403]
    await page.context.clear_cookies()
    await page.goto("/runs?alerts=1")
    await answer("Continue with single sign-on", "Deny")
    await expect(page.get_by_role("alert")).to_contain_text("was cancelled")
    provider.id_claims = {"roles": []}
    await answer("Continue with single sign-on", "Allow")
    await expect(page.get_by_role("alert")).to_contain_text("has no role")
    provider.id_claims = {"preferred_username": "tester"}
    await answer("Use another account", "Allow")

    await expect(page).to_have_url(f"{stack.url}/runs?alerts=1")
    await expect(page.locator(".who")).to_have_text("oidc:testereditor")
    await button(page, "Sign out").click()
    await expect(link(page, "Continue with single sign-on")).to_be_visible()
    assert await faults_of(page, {"/sign-in": None}) == []


async def test_an_admin_makes_a_project_and_its_token_and_finds_both_in_the_audit_log(page, stack, api):
    await page.goto("/projects")
    await button(page, "Create project").click()
    await field(dialog(page), "Name").fill("search")
    await dialog(page).get_by_label("Quota").fill("1.5")
    await button(dialog(page), "Create").click()
    await expect(rows(page).filter(has_text="search")).to_contain_text("0 B of 1.5 GB")
    await button(rows(page).filter(has_text="search"), "Set quota").click()
    await expect(dialog(page).get_by_role("spinbutton")).to_have_value("1.5")
    await page.keyboard.press("Escape")

    data(await api.post("/datasets", json={"name": "Queries", "project": "search"}))
    await button(page, "Project: default").click()
    await link(page.locator("#project-menu"), "search").click()
    await expect(link(page, "Queries")).to_be_visible()

    await link(page, "Tokens").click()
    await button(page, "Create token").click()
    await field(dialog(page), "Name").fill("Nightly")
    await choice(dialog(page), "Expires").select_option(label="In 7 days")
    await button(dialog(page), "Create").click()
    await button(dialog(page), "Done").click()
    nightly = rows(page).filter(has_text="Nightly")
    await expect(nightly).to_contain_text(re.compile(r"search\s+\w{3} \d+, \d\d:\d\d\s+Never\s+\d{4}-\d\d-\d\d"))
    await stack.sql("update tokens set expires_at = now(), last_used_at = now() - interval '2 hours'")
    await page.reload()
    await expect(nightly).to_contain_text(re.compile(r"\d\s+Expired"))
    last_used = datetime.fromisoformat(await nightly.locator("time").last.get_attribute("datetime"))
    assert (datetime.now(UTC) - last_used) // timedelta(hours=1) == 2
    screens = {"/projects": button(page, "Project: search").click, "/tokens": None, "/audit": None}
    assert await faults_of(page, screens) == []

    await link(page, "tokens.create").click()
    await expect(rows(page)).to_have_text([re.compile(r"admin\s+tokens.create\s+search.*Nightly", re.DOTALL)])
    await link(page, "Tokens").click()
    await button(nightly, "Revoke").click()
    await agree(page, "stops working", "Revoke token")
    await told(page, "Token revoked")


async def test_a_runner_runs_a_split_and_gets_only_the_verdict(page, stack, agents):
    async with Team(stack) as team:
        runner = await team.member("runner")
        examples = sums(12)
        exam = await team.admin.dataset(
            *(example | {"split": "test" if number < 6 else "dev"} for number, example in enumerate(examples)),
            name="Exam",
        )
        agent = await agents(adding(lambda n: n <= 6), name="Support", api=team.admin)
        await run_to_end(runner, exam, agent, split=["test"])
    await page.goto("/sign-in")
    await page.get_by_label("Token").fill(runner.token)
    await button(page, "Sign in").click()

    await expect(page.get_by_role("navigation", name="Main").get_by_role("link")).to_have_text(
        ["Experiment Lab", "Datasets", "Runs"]
    )
    await link(page, "Exam").click()
    await expect(rows(page)).to_contain_text(["Held out"])
    await button(page, "Start a run").click()
    await field(dialog(page), "Agent to test").fill("Support")
    await field(dialog(page), "Split").fill("test")
    await button(dialog(page), "Start").click()

    await expect(page.locator(".tiles")).to_contain_text(re.compile(r"100%\s+0.0 points against the baseline's 100%"))
    assert "What is" not in await page.content()
    assert await faults_of(page, {page.url: None, "/runs": button(page, "Start a run").click}) == []
    await choice(dialog(page), "Dataset").select_option(label="Exam")
    await field(dialog(page), "Agent to test").fill("Support")
    await button(dialog(page), "Start").click()
    await expect(page.locator(".tiles")).to_contain_text("50%")
