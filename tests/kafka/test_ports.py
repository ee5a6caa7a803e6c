from agents_stream.runtime.kafka.embedded.server import free_port


def test_no_port_is_handed_out_twice():
    ports = [free_port() for _ in range(600)]
    assert len(set(ports)) == 600
    assert free_port(ports[0]) == ports[0]
