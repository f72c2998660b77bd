from rca_agents.schema.event import Executed
from tests.support.scripted import instruct, roles


def test_only_a_cell_that_would_give_the_same_result_is_a_repeat(demo, tmp_path):
    cells = [
        "n + 1",
        "n = 1",
        "n +  1",
        "n+1  # again",
        "n = 5",
        "n + 1  # now 6",
        "n += 1",
        "n+=1",
    ]
    script = roles([*map(instruct, cells), instruct("n"), demo.examine(), demo.right_answer()])

    ran = demo.play(tmp_path, script).record.all(Executed)[1:-1]

    assert [cell.repeat_of for cell in ran] == [None, None, None, 4, None, None, None, None, None]
    assert [cell.result.output.strip() for cell in ran][2:] == ["2", "2", "", "6", "", "", "7"]
