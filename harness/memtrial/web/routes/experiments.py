"""Experiments and ablations. Their pages are the reports that the commands write."""

import json
from typing import Any

from fastapi import APIRouter, Depends
from starlette.responses import HTMLResponse

from memtrial.ablation.page import ablation_page
from memtrial.ablation.store import AblationSummary
from memtrial.api.listings import ExperimentSummary, Listings
from memtrial.reports.html.experiment import render_html
from memtrial.results import Experiment
from memtrial.web.rendering import page
from memtrial.web.routes.schemas import Id, Limit, Offset
from memtrial.web.routes.trials import PAGE_SIZE, Search
from memtrial.web.site import Site, SiteDep, refuse_user
from memtrial_memory import NotFoundError
from memtrial_memory.internal import excerpt

api = APIRouter(tags=["Trials"], dependencies=[Depends(refuse_user)])
pages = APIRouter(dependencies=[Depends(refuse_user)])


@api.get("/experiments")
def list_experiments(site: SiteDep, limit: Limit = 50, offset: Offset = 0, q: Search = "") -> list[ExperimentSummary]:
    """Newest first. `q` looks in the memories' labels, and in the ids of the experiment and its trials."""
    return Listings(site.reader).experiments(limit, offset, q)


@api.get("/experiments/{experiment}")
def get_experiment(site: SiteDep, experiment: Id) -> dict[str, Any]:
    """The same as `memtrial run --json` writes for several treatments."""
    with site.trial_slots:
        return dict(json.loads(_experiment(site, experiment).to_json()))


@api.get("/ablations")
def list_ablations(site: SiteDep, limit: Limit = 50, offset: Offset = 0, q: Search = "") -> list[AblationSummary]:
    """Newest first. `q` looks in the suite's name, the memory's label and the id."""
    return Listings(site.reader).ablations.latest(limit, offset, q)


@api.get("/ablations/{ablation}")
def get_ablation(site: SiteDep, ablation: str) -> dict[str, Any]:
    """The same as `memtrial ablate --json` wrote, with its trial as that stands now."""
    with site.trial_slots:
        return dict(json.loads(Listings(site.reader).ablations.read(ablation).to_json()))


@pages.get("/experiments")
def experiments_page(site: SiteDep, offset: Offset = 0, q: Search = "") -> HTMLResponse:
    return page("experiments.html", found=list_experiments(site, PAGE_SIZE + 1, offset, q), **_paging(offset, q))


@pages.get("/experiments/{experiment}")
def experiment_page(site: SiteDep, experiment: str) -> HTMLResponse:
    with site.trial_slots:
        return HTMLResponse(render_html(_experiment(site, experiment), served=True))


@pages.get("/ablations")
def ablations_page(site: SiteDep, offset: Offset = 0, q: Search = "") -> HTMLResponse:
    return page("ablations.html", found=list_ablations(site, PAGE_SIZE + 1, offset, q), **_paging(offset, q))


@pages.get("/ablations/{ablation}")
def one_ablation_page(site: SiteDep, ablation: str) -> HTMLResponse:
    with site.trial_slots:
        return HTMLResponse(ablation_page(Listings(site.reader).ablations.read(ablation), served=True))


def _experiment(site: Site, id: str) -> Experiment:
    if not (found := site.project.find_experiment(id)):
        raise NotFoundError(f'There is no experiment "{excerpt(id)}". The Experiments page lists them.')
    return found


def _paging(offset: int, q: str) -> dict[str, object]:
    return {"offset": offset, "q": q, "step": PAGE_SIZE}
