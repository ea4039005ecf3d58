"""A support bot whose outcomes arrive later. A human correction is served to the next ticket.

It uses a temporary store. `generate_reply` replaces a model; pass `run.prompt` to a real one.
"""

import tempfile

from afresh import Memory, Run


def generate_reply(run: Run) -> str:
    for record in run.records:
        successful_steps = record["actions"] if record["outcome"]["status"] == "success" else None
        if steps := record.get("correction") or successful_steps:
            return "; ".join(step["action"] for step in steps)
    return "refuse: outside the 14-day window"


def handle_ticket(memory: Memory, ticket: str, customer: str, message: str) -> None:
    # The block exits without an outcome, so the run awaits one under the ticket id.
    with memory.task(message, run=ticket, tags={"customer": customer}) as run:
        reply = generate_reply(run)
        run.step(reply)
    print(f"{ticket} (mode {run.mode}, {len(run.records)} records): {reply}")


with tempfile.TemporaryDirectory() as store, Memory(store, project="returns") as memory:
    handle_ticket(memory, "ticket-1", "c-17", "My kettle, bought 20 days ago, leaks. I want a refund.")
    memory.outcome(
        "ticket-1",
        "failure",
        source="human",
        detail="the customer escalated",
        correction=["ask for a video of the fault", "exchange under warranty"],
    )
    handle_ticket(
        memory, "ticket-2", "c-52", "The kettle I got three weeks ago is leaking, please refund it."
    )
    memory.outcome("ticket-2", "success", source="human")
