def topic(number):
    return f"0x{number:064x}"


def test_logs_are_filtered_by_block_address_and_topic(w3, deploy_probe, transact):
    first, second = deploy_probe(), deploy_probe()
    notes = [(first, 1), (second, 1), (first, 2)]
    receipts = [transact(probe.functions.note(key, 9)) for probe, key in notes]

    def blocks(**log_filter):
        return [log.blockNumber for log in w3.eth.get_logs(log_filter)]

    assert w3.eth.get_logs({"fromBlock": "earliest"}) == [r.logs[0] for r in receipts]
    assert blocks() == [5]
    assert blocks(fromBlock=4, toBlock=4) == blocks(blockHash=receipts[1].blockHash) == [4]
    assert blocks(fromBlock=4, toBlock=99) == [4, 5]
    assert blocks(fromBlock=0, address=first.address) == [3, 5]
    assert blocks(fromBlock=0, address=[first.address, second.address]) == [3, 4, 5]
    assert blocks(fromBlock=0, topics=[None, topic(1)]) == [3, 4]
    assert blocks(fromBlock=0, topics=[None, [topic(2), topic(3)]]) == [5]
    assert blocks(fromBlock=0, topics=[None, None, topic(1)]) == []


def test_web3_decodes_an_event(probe, transact):
    transact(probe.functions.note(3, 9))
    (event,) = probe.events.Noted.get_logs(from_block=0)
    assert (event.args, event.logIndex) == ({"key": 3, "value": 9}, 0)
