"""The words by which buttons and dialogs are recognised, in the common languages.

Each value is a regular expression for JavaScript, which is matched without regard to case.
"""

from __future__ import annotations


def _any_of(words: str) -> str:
    """Return a group that matches any of the alternatives, which a comma and a space separate."""
    alternatives = " ".join(words.split()).split(", ")
    return f"(?:{'|'.join(alternatives)})"


_SHOW = _any_of(
    """load, show, view, see, display, fetch, browse, laden, lade, anzeigen, zeigen, zeige, ansehen,
    charger, afficher, voir, en voir, cargar, mostrar, ver, carregar, carica, mostra, vedi,
    visualizza, laad, toon, tonen, bekijk, weergeven, visa, ladda, vis, last, last inn, indlæs,
    hent, näytä, lataa, pokaż, załaduj, wczytaj, zobacz, načíst, zobrazit, göster, yükle, показать,
    загрузить, показати, завантажити, muat, tampilkan, lihat, xem, tải, încarcă, vezi, mutass,
    betöltése, عرض, تحميل, טען, הצג"""
)
_MORE = _any_of(
    """more, older, additional, mehr, weitere, ältere, plus, davantage, la suite, más, mas,
    mais, altri, altre, altro, di più, meer, mer, fler, flere, mere, lisää, więcej, kolejne, další,
    více, daha fazla, daha fazlasını, ещё, еще, больше, ще, більше, lebih banyak, lainnya, thêm,
    mai mult, mai multe, többet, több, továbbiak, المزيد, עוד"""
)
_WHOLE_PHRASES = _any_of(
    """[点击]*[加查显展載顯][载看示开入]更多.{0,4}, もっと(?:見る|みる|読み込む|表示.{0,2}),
    さらに(?:表示.{0,2}|読み込む|見る), 続きを(?:見る|読み込む), 더 ?보기, 더 불러오기"""
)
#: Without a verb, only these words may follow, since "More storage" may well buy some.
_LISTED = _any_of(
    """results, items, products, posts, articles, stories, entries, comments, reviews, news, videos,
    photos, jobs, events, ergebnisse, produkte, artikel, beiträge, de résultats, de produits,
    d articles, resultados, productos, produtos, risultati, prodotti, resultaten, producten"""
)
_NOUNS = "(?: \\S+){0,3}"
#: The whole label of a button that loads more, with single spaces for its digits and punctuation.
MORE_LABEL = (
    f"^(?:{_SHOW}(?: \\S+)? {_MORE}{_NOUNS}|{_MORE}{_NOUNS} {_SHOW}|{_MORE}(?: {_LISTED})?"
    f"|load next{_NOUNS}|{_WHOLE_PHRASES})$"
)
#: A button with one of these words is not pressed, whatever else it says.
RISKY_LABEL = r"(?<!\p{L})" + _any_of(
    r"""buy, pay\b, order\b, add\b, delet, remov, subscri, send, submit, save\b, confirm, accept,
    upgrade, credit, fund, money, balance, mark\b, step\b, log ?[io][nu]t?\b, sign ?(?:in|up|out),
    like\b, option, action, kauf, bestellen, lösch, abonn, guthaben, achet, supprim, comprar,
    elimin, borrar, купить, удал"""
)

#: A cookie dialog has one of these words in its text.
COOKIE_TOPIC = _any_of(
    """cookie, consent, gdpr, dsgvo, rgpd, your privacy, einwillig, datenschutz, kakor, eväste,
    ciasteczk, çerez, süti, slapuk, sīkdat, küpsis, kolačić, piškotk, informasjonskapsl, témoins,
    куки, бисквитки, クッキー, 쿠키, ملفات تعريف, עוגיות"""
)
#: The label of a button that answers such a dialog has one of these words.
ANSWER_LABEL = r"^(?:ok\p{L}{0,2}|[x×✕✖])[.!]?$|" + _any_of(
    r"""accept, agree, allow, got it, understand, understood, reject, decline, deny, refuse,
    dismiss, necessary, essential, continue, close, ok\b, akzept, zustimm, stimme,
    einverstanden, ablehn, verstanden, erlauben, accord, compris, acept, rechaz, entendi, aceit,
    rejeit, accett, rifiut, akkoord, weiger, godkänn, godta, avvis, afvis, hyväksy, akcept,
    zgadzam, odrzu, souhlas, přijm, kabul, elfogad, приня, приним, соглас, понятно, прийн,
    同意, 接受, 拒绝, 承諾, 동의, 수락, قبول, موافق"""
)
