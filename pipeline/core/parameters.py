"""Drop the parameters of a link that do not say which page it is, such as `utm_source`."""

from __future__ import annotations

import fnmatch
import functools
import re
from dataclasses import dataclass

#: A name that may as well identify a page, such as `sid` or `ref`, does not belong here.
_WELL_KNOWN = """
    utm_* gclid gclsrc gad_source gad_campaignid gbraid wbraid dclid srsltid _ga _gl fbclid msclkid
    yclid ysclid twclid ttclid igshid li_fat_id epik mc_cid mc_eid mkt_tok _hsenc _hsmi __hstc
    __hssc __hsfp hsctatracking vero_id vero_conv oly_anon_id oly_enc_id _openstat wt.mc_id
    pk_campaign pk_kwd pk_source pk_medium pk_content piwik_campaign piwik_kwd mtm_*
    matomo_campaign phpsessid jsessionid aspsessionid* cfid cftoken oscsid zenid
""".split()  # noqa: SIM905
#: Any change would make a URL with one of these invalid.
_SIGNATURE = re.compile(
    r"[?&](?:[\w.-]*signature|_?sig|sign|h?mac|_?hash|chash|checksum|digest|expires|policy|hdnts"
    r"|__token__)=|[?&](?:s|token)=[\w.%-]{32}",
    re.IGNORECASE,
)
_PATH_PARAMETER = re.compile(r";([\w.-]+)=[^/;]*")
#: ASP.NET's sessions without cookies put a segment such as `(S(lit3py55t21z5v55vlm25s55))` first.
_SESSION_SEGMENT = re.compile(
    r"/\((?:[A-Z]\([\w-]+\))*S\([a-z0-9]{24}\)(?:[A-Z]\([\w-]+\))*\)(?=/)"
)


@dataclass(frozen=True)
class ParameterRules:
    """Which parameters are dropped. A name is matched in any case, and `*` stands for any text."""

    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # which prevail
    drops_well_known: bool = False

    def cleaned(self, url: str) -> str:
        """Return a URL without those parameters, in its query or its path."""
        if "=" not in url and "/(" not in url:
            return url
        document, hash_mark, route = url.partition("#")
        if _SIGNATURE.search(document):
            return url
        address, mark, query = document.partition("?")
        if ";" in address:
            address = _PATH_PARAMETER.sub(lambda m: "" if self.drops(m[1]) else m[0], address)
        if "/(" in address and self.drops_well_known:
            address = _SESSION_SEGMENT.sub("", address, count=1)
        pairs = query.split("&")
        kept = [pair for pair in pairs if ";" in pair or not self.drops(pair.partition("=")[0])]
        return f"{address}{mark if kept else ''}{'&'.join(kept)}{hash_mark}{route}"

    def drops(self, name: str) -> bool:
        return _is_named(name, self._dropped) and not self.keeps(name)

    def keeps(self, name: str) -> bool:
        """Say whether the user has said that a parameter matters."""
        return _is_named(name, self.keep)

    @functools.cached_property
    def _dropped(self) -> tuple[str, ...]:
        return (*self.drop, *(_WELL_KNOWN if self.drops_well_known else ()))


def _is_named(name: str, patterns: tuple[str, ...]) -> bool:
    return bool(patterns and name) and _matcher(patterns).match(name) is not None


@functools.lru_cache
def _matcher(patterns: tuple[str, ...]) -> re.Pattern[str]:
    only_stars = (re.sub(r"[?\[]", r"[\g<0>]", pattern) for pattern in patterns)
    return re.compile("|".join(map(fnmatch.translate, only_stars)), re.IGNORECASE)
