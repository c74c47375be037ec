from hypothesis import given
from hypothesis import strategies as st

from holdfast_component_reconciler.inputs import dependencies


@given(st.dictionaries(st.integers(0, 5), st.sets(st.integers(0, 5))))
def test_any_graph_of_dependencies_can_be_deleted(graph):
    while graph:
        free = [
            key
            for key in graph
            if not dependencies.holders(
                key, [e for e in graph if key in graph[e]], lambda each: graph.get(each, ())
            )
        ]
        assert free
        del graph[free[0]]
