from veinkit.evaluation.reporting.tables import Table

TABLE = Table("", ["a_b", "c"], [[r"=\input{x}", "-1.50%"]])


def test_csv_escapes_formulas_but_not_negative_numbers():
    assert TABLE.to_csv() == "a_b,c\n'=\\input{x},-1.50%\n"


def test_latex_escapes_special_characters():
    lines = TABLE.to_latex().splitlines()
    assert r"a\_b & c \\" in lines
    assert r"=\textbackslash{}input\{x\} & -1.50\% \\" in lines
