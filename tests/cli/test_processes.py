import psutil

from tests.support.kafka import eventually

FLOW = 'nodes: {who: {type: python, function: "os:getpid"}}'


def workers_of(parent):
    children = psutil.Process(parent.popen.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_processes_share_the_work_are_replaced_and_end_with_their_parent(
    cli, kafka, flow_file, name
):
    parent = cli.start("worker", flow_file(FLOW, partitions=2), "--processes", 2)
    eventually(lambda: len(parent.events("worker started")) == 2, 60, lambda: parent.output)
    first, second = workers_of(parent)

    def pids():
        kafka.produce(f"{name}.input", [{}] * 10)
        return {result["output"] for result in kafka.records(f"{name}.results")}

    eventually(lambda: pids() == {first.pid, second.pid})
    first.kill()
    eventually(lambda: len(parent.events("worker started")) == 3, 60, lambda: parent.output)
    living = workers_of(parent)
    parent.kill()
    eventually(lambda: all(map(has_ended, living)))
    assert len(parent.events("worker stopped")) == len(living) == 2


def test_sigterm_stops_them_all(cli, flow_file):
    parent = cli.start("worker", flow_file(FLOW, partitions=2), "--processes", 2)
    eventually(lambda: len(parent.events("worker started")) == 2, 60, lambda: parent.output)
    assert (parent.stop(), len(parent.events("worker stopped"))) == (0, 2)


def test_a_bad_setup_is_not_retried(cli, flow_file):
    flow = flow_file("nodes: {ask: {type: agent, name: nobody}}", partitions=2)
    assert "nobody" in cli("worker", flow, "--processes", 2, expect=2).stderr
