"""A figure as a Vega-Lite specification, with the look that all share, and its export."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

Spec = dict[str, Any]

IMAGE_FORMATS = ("svg", "png")
GREY = "#8c939d"
PANEL = {"width": 250, "height": 180}

_FIXED_COLOURS = {
    "adaptive": "#0072b2", "ou": "#d55e00", "recurrent": "#009e73", "attention": "#cc79a7",
    "ewma": "#e6b400", "last": "#3b4048", "interest": "#a9a39a", "running": "#56b4e9",
}  # fmt: skip
_OTHER_COLOURS = ("#7b3fbf", "#8c564b", "#a3b320", "#c2185b", "#17a2b8", "#1a237e", "#f08080")
_LOOK = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "title": {"anchor": "start", "fontSize": 15, "subtitleColor": "#b42318", "offset": 10},
    "axis": {
        "gridColor": "#eceef1", "domainColor": "#c5cad1", "tickColor": "#c5cad1",
        "labelFontSize": 11, "titleFontWeight": "normal", "titleFontSize": 12, "labelLimit": 330,
    },
    "legend": {"orient": "bottom", "title": None, "labelFontSize": 12, "labelLimit": 330},
    "header": {"title": None, "labelFontSize": 12, "labelFontWeight": "bold", "labelLimit": 250},
}  # fmt: skip


@dataclass(frozen=True)
class Figure:
    """`name` is the stem of its file. Users' text is only ever data in `chart`."""

    name: str
    title: str
    caption: str
    chart: Spec
    simulated: bool

    @property
    def spec(self) -> Spec:
        subtitle = {"subtitle": "SIMULATED data"} if self.simulated else {}
        return self.chart | {"title": {"text": self.title, **subtitle}, "config": _LOOK}

    def image(self, form: str) -> bytes:
        import vl_convert

        if form == "svg":
            return str(vl_convert.vegalite_to_svg(self.spec, allowed_base_urls=[])).encode()
        return bytes(vl_convert.vegalite_to_png(self.spec, scale=2, allowed_base_urls=[]))


def colours_of(models: Iterable[str]) -> dict[str, str]:
    """A built-in model has the same colour in every report."""
    spare = cycle(_OTHER_COLOURS)
    return {name: _FIXED_COLOURS.get(name) or next(spare) for name in models}


def coloured(key: str, colours: Mapping[str, str], rows: Sequence[Spec], **more: Any) -> Spec:
    """The encoding of `key`, whose legend lists only the values in `rows`."""
    shown = {row[key] for row in rows}
    used = {name: colour for name, colour in colours.items() if name in shown}
    scale = {"domain": list(used), "range": list(used.values())}
    return {"field": key, "type": "nominal", "scale": scale, "legend": {"columns": 7}, **more}


def amount(key: str, title: str, **more: Any) -> Spec:
    return {"field": key, "type": "quantitative", "title": title, **more}


def category(key: str, title: str | None = None, **more: Any) -> Spec:
    """In the order of the rows."""
    return {"field": key, "type": "nominal", "title": title, "sort": None, **more}


def moment(key: str, title: str = "date (UTC)") -> Spec:
    """From epoch milliseconds."""
    axis = {"tickCount": 5, "labelOverlap": True}
    return {
        "field": key,
        "type": "temporal",
        "title": title,
        "scale": {"type": "utc"},
        "axis": axis,
    }


def layer(mark: str | Spec, **encoding: Any) -> Spec:
    shape = {"type": mark} if isinstance(mark, str) else mark
    return {"mark": {"tooltip": True, **shape}, "encoding": encoding}


def labelled_bars(value: Spec, form: str, colour: Spec, **place: Spec) -> list[Spec]:
    """Bars along x, each with its value at the end."""
    text = {"type": "text", "align": "left", "dx": 3, "fontSize": 10}
    return [
        layer("bar", x=value, **place, color=colour),
        layer(text, x=value, **place, text=amount(value["field"], value["title"], format=form)),
    ]


def guide(**encoding: Any) -> Spec:
    """A dashed line at a level, drawn once in each panel."""
    mark = {"type": "rule", "color": GREY, "strokeDash": [4, 3]}
    once = [{"aggregate": [{"op": "count", "as": "rows"}]}]
    return {
        "transform": once,
        "mark": mark,
        "encoding": {k: {"datum": v} for k, v in encoding.items()},
    }


def panels(
    rows: Sequence[Spec], layers: Sequence[Spec], free: str = "", columns: int = 3, **size: Any
) -> Spec:
    """One panel for each `where`, in the order of the rows. The axes in `free` are each its own."""
    places = defaultdict(list)
    for row in rows:
        places[row["where"]].append({key: row[key] for key in row if key != "where"})
    heading = {"anchor": "middle", "frame": "group", "fontSize": 12, "offset": 4, "limit": 320}
    each: Spec = {"layer": list(layers), **PANEL, **size}
    each["width"] = max(each["width"], {1: 440, 2: 330}.get(len(places), 0))
    return {
        "concat": [
            {"title": {"text": place, **heading}, "data": {"values": own}, **each}
            for place, own in places.items()
        ],
        "columns": columns,
        "resolve": {"scale": {axis: "independent" if axis in free else "shared" for axis in "xy"}},
    }
