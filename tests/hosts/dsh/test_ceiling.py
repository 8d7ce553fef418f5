"""Whatever is too large for the window, in real DSH."""

from support.model import Reply, Tool
from support.work import assert_reopens, prose, workplace


def test_oversized_messages_and_results_are_clipped_and_a_relays_refusal_is_retried_once(tmp_path):
    with workplace(tmp_path, window=24_000, reuse=True) as agent:
        box = agent.box
        with box.start() as dsh:
            pasted, printed, relayed = dsh.session(), dsh.session(), dsh.session()
            paste = f"Sum this up.\n{prose(1, 90_000)}\nThe redshank is in the middle.\n{prose(2, 90_000)}"
            (call,) = agent.run(pasted, paste)
            assert "Sum this up." in call.text and "redshank" not in call.text
            assert "decompress m00001 reads the original" in call.text
            assert "The redshank is in the middle." in agent.use(pasted, "search_context", query="redshank")

            texts = [
                f"{prose(n, 7000, True)}\n中间有一只第{n}号朱鹮。\n{prose(-n, 7000, True)}"
                for n in range(1, 4)
            ]
            together = Reply(tools=[agent.reading(text).tools[0] for text in texts])
            call = agent.run(printed, "Read all three.", [together])[-1]
            assert len(call.results) == 3 and "朱鹮" not in call.text
            assert agent.use(printed, "search_context", query="朱鹮").count("朱鹮") == 3

            written = Tool("write", {"file_path": "big.txt", "content": prose(3, 100_000)})
            call = agent.run(printed, "Write it out.", [Reply(tools=[written])])[-1]
            assert "big.txt" in call.text and "Write it out." in call.text
            assert not box.model.refused

            refusal = Reply("Input exceeds max_prompt_tokens for this route", status=400)
            calls = agent.run(relayed, "The snipe comes first.", [*agent.readings(14), refusal])
            assert [call.status for call in calls[-3:]] == [200, 400, 200]
            assert calls[-1].tokens < calls[-2].tokens - 2000 and "The snipe comes first." in calls[-1].text
        assert_reopens(box, pasted.id, printed.id, relayed.id)
