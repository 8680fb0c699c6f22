"""The backend sees every row at once."""

from svmqp.solving.attempts import Request, ask_backend
from svmqp.solving.strategies.job import Job, Outcome


def solve_whole(job: Job) -> Outcome:
    """One QP, asked again until its certificate holds."""
    tol, baseline = job.runner.options.tol, job.judge.baseline()
    request = Request(job.plan.formulation, tol, start=job.start, baseline=baseline)
    reply = ask_backend(job.judge, job.runner, request)
    return Outcome(None if reply is None else reply.judged, job.start)
