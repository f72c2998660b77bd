from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from rca_agents.report.layout import lay_out
from rca_agents.report.service_graph import service_graph
from rca_agents.report.story import Story
from tests.support.reports import make_record

names = st.sampled_from("abcdefghij")
graphs = st.lists(st.tuples(names, names).filter(lambda e: e[0] != e[1]), min_size=1, unique=True)


@given(graphs)
def test_boxes_stay_inside_and_apart_also_with_cycles(edges):
    sizes = {name: (40 + ord(name), 28) for edge in edges for name in edge}
    layout = lay_out(sizes | {"alone": (50, 42)}, edges)
    for box in layout.boxes.values():
        assert 0 <= box.x <= layout.width - box.width
        assert 0 <= box.y <= layout.height - box.height
    for a, b in combinations(layout.boxes.values(), 2):
        assert a.x != b.x or a.y + a.height <= b.y or b.y + b.height <= a.y
    for (_, callee), path in layout.paths.items():
        box, (x, y) = layout.boxes[callee], map(float, path.split()[-2:])
        assert (x in (box.x, box.x + box.width), y) == (True, box.y + box.height / 2)


@given(graphs)
def test_callers_are_left_of_callees_where_there_is_no_cycle(edges):
    edges = sorted({tuple(sorted(edge)) for edge in edges})
    boxes = lay_out({name: (50, 28) for edge in edges for name in edge}, edges).boxes
    assert all(boxes[caller].x < boxes[callee].x for caller, callee in edges)


def test_pods_fold_into_services():
    calls = [(f"web-579f59597d-{pod}", "cart") for pod in ("wc2lz", "x7k2p")]
    graph = service_graph(Story(make_record(calls=calls)))
    assert graph.near.roles == {"cart": "cause", "web": "victim"}
    assert graph.near.hot == {("web", "cart")}
    assert graph.whole is None


def test_a_large_graph_opens_on_the_way_from_the_victim_to_the_cause():
    path = [("web", "api"), ("api", "orders"), ("orders", "cart"), ("cart", "db")]
    graph = service_graph(Story(make_record(calls=path + [("web", f"s{n}") for n in range(50)])))
    assert set(graph.near.roles) == {"web", "api", "orders", "cart", "db"}
    assert len(graph.whole.roles) == graph.services == 55
    huge = service_graph(Story(make_record(calls=[(f"s{n}", "cart") for n in range(3000)])))
    assert (huge.whole, huge.near.roles["cart"], len(huge.near.roles)) == (None, "cause", 14)
