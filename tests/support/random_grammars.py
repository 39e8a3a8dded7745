"""Small random grammars for Hypothesis."""

from hypothesis import strategies as st


def _combinations(rules):
    pairs = st.tuples(rules, rules)
    return st.one_of(
        pairs.map(lambda p: (f"{p[0][0]} {p[1][0]}", {a + b for a in p[0][1] for b in p[1][1]})),
        pairs.map(lambda p: (f"({p[0][0]} | {p[1][0]})", p[0][1] | p[1][1])),
        rules.map(lambda rule: (f"[{rule[0]}]", rule[1] | {()})),
    )


# A rule's text, with every sentence that it stands for.
RULES = st.recursive(
    st.sampled_from(["a", "b", "ab"]).map(lambda w: (w, {(w,)})), _combinations, max_leaves=5
)
