"""The fixtures that several modules share. Every test can ask for them."""

import shutil

import pytest

from support.command import PIPECC, environment
from support.long_runs import FLUSHING, STASHING, Job, stateful_model
from support.stages import compile_model
from support.sweeps import sample

# ---- MPI ----

ALL_MPIS = "openmpi", "mpich"
BUILT_MPIS = [kind for kind in ALL_MPIS if (PIPECC.parent / f"libpipecc_{kind}.so").exists()]


@pytest.fixture(params=sample(BUILT_MPIS, BUILT_MPIS[:1]))
def mpi(request):
    """Each implementation that pipecc was built with."""
    with environment(
        PIPECC_MPI=request.param,
        OMPI_ALLOW_RUN_AS_ROOT=1,
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1,
        OMPI_MCA_rmaps_base_oversubscribe=1,
        ASAN_OPTIONS="detect_leaks=0",  # both implementations leak
    ):
        yield request.param


@pytest.fixture
def here(tmp_path):
    """The flags for a run under MPI on this machine."""
    (tmp_path / "here").write_text("# this machine alone\nlocalhost slots=6\n")
    return "--hostfile", tmp_path / "here"


# ---- Stages of the stateful model, for the xdist group "checkpoints" ----


@pytest.fixture(scope="session")
def flushing(tmp_path_factory):
    return compile_model(stateful_model(), tmp_path_factory.mktemp("flushing"), *FLUSHING)


@pytest.fixture(scope="session")
def stashing(tmp_path_factory):
    return compile_model(stateful_model(), tmp_path_factory.mktemp("stashing"), *STASHING)


@pytest.fixture(scope="session")
def three_steps(flushing):
    job = Job(flushing, stateful_model())
    job.train(3)
    return job


@pytest.fixture
def job(three_steps):
    """It has trained three steps."""
    job = Job(three_steps.stages, stateful_model())
    shutil.copytree(three_steps.files, job.files, dirs_exist_ok=True)
    return job
