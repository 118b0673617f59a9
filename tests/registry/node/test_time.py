from assay.registry.chain.node import CHAIN_ID


def test_blocks_follow_the_clock_but_never_go_back(w3, send, clock):
    start = clock.now
    for offset in (0, 0, 50, 20, 51):
        clock.now = start + offset
        send()
    offsets = [w3.eth.get_block(number).timestamp - start for number in range(6)]
    assert offsets == [0, 0, 0, 50, 50, 51]


def test_a_call_at_the_head_sees_the_clock_and_an_older_one_its_block(w3, probe, clock):
    start, context = clock.now, probe.functions.context()
    hashes = [w3.eth.get_block(number).hash for number in (0, 1)]
    clock.now += 500
    assert context.call() == [start + 500, 1, CHAIN_ID, hashes[0]]
    assert context.call(block_identifier="pending") == [start + 500, 2, CHAIN_ID, hashes[1]]
    assert context.call(block_identifier=1)[0] == start
    clock.now = start - 500
    assert context.call()[0] == start
