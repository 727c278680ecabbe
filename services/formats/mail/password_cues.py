"""The words that announce a password or a key, and those that are said of one without giving it away.

They cover the languages of `cues.py`, and are matched against lower-case text. Every repetition is bounded.
"""

import re


def _words(*lines: str) -> str:
    return f"(?:{'|'.join(word.replace('_', ' ') for line in lines for word in line.split())})"


ENGLISH = re.compile(r"pass(?:word|[ -]?phrase|code|wd)|pwd?")
PASSWORD = re.compile(
    r"(?:pass(?:word|[ -]?phrase|code|wd)|(?<![a-z])pwd?|passwort|kennwort|mot de passe|(?<![a-z])(?:mdp|senha|clave)"
    r"|contraseña|palavra-passe|parola d.ordine|wachtwoord|lösenord(?:et)?|adgangskoden?|kodeord(?:et)?|passord(?:et)?"
    r"|salasana(?:si|nne)?|hasło|heslo|(?:şifre|parola)(?:n[iı]z|s[iı]|n|m)?|kata sandi|mật khẩu|пароль)(?![a-zà-ÿа-я])"
    r"|รหัสผ่าน|סיסמ[הא]|סיסמתך|密[码碼]|口令|パスワード|暗証番号|비밀 ?번호|암호(?!화)"
    r"|كلمة (?:المرور|السر)|رمز عبور|گذرواژه|पासवर्ड"
)
_IS = _words(
    "is was will_be remains ist lautet war est sera es será é è är er on to jest je adalah là это",
    "היא הוא هي هو",
)
_NOW = _words("now still just simply jetzt nun désormais maintenant ahora agora ora nu nå nyt teraz")
_COLON = r"[ *\"']{0,3}(?P<colon>(?<!\d):|:(?!\d)|[：=]|[–—-](?= ))"
_PARTICLE = r"(?:[是为為は는은]|คือ)"
# A value may stand on the next line, and in bold.
_THEN = r"[ \n]{0,2}\*{0,2}(?!\*)"
# The "to" of Polish and the "on" of Finnish are English words too, so they do not count as verbs.
_VERB = rf"(?: (?:to|on)(?![^ \n:])|(?P<verb> {_IS}(?: {_NOW})?(?![^ \n:])| ?{_PARTICLE}))"
_LINK = rf"(?P<word>{_VERB})?(?:{_COLON}|(?(word)|(?!))){_THEN}"
DIRECTLY = re.compile(_LINK)
# As in "the password for the guests' network is", and "your password has been reset to".
_ABOUT = _words(
    "for to of on at in i we you has was für zum zur fürs pour du de del des da do para per di voor van för",
    "til till dla pro untuk anda của для от до ของ שלך الخاصة شما",
)
FURTHER_ON = re.compile(rf"(?: ?\([^()\n]{{1,40}}\)| ?{_ABOUT}(?:[^\n:=.!?,\ufffc]|\.(?=\w)){{0,60}}?){_LINK}")
GAP = re.compile(r"[ \n]")
IS_YOUR = re.compile(
    rf" {_IS} {_words('your the my our ihr dein das votre le tu su la sua je uw ditt')} (?:\S{{1,15}} )?$"
)
# Before the cue: the sentence is about passwords, or about something to do with one.
IN_GENERAL = re.compile(
    r"\b(?:an?|any|no|every|each|if|when|whether|unless|once|sure|ensure|reset|forgot(?:ten)?|change|update|lost|which"
    r"|about|re|ein|un|une|una|uma|een) (?:[\w-]{1,12} ){0,2}$"
)

GRAMMAR = re.compile(
    _words(
        "an? the my y?our his her their its this that these those it i we you they he she one some any no not none",
        "never in on at to of for from with without by as under inside behind below above over between after before",
        "about via and or but if so because though then than when where what whatever which who how why there here",
        "please thanks is are was be been being has have had do does did will would can could may must should now",
        "still also too very only just always already quite really almost more less most all both either like up out",
        r"off down again \w+n't \w+'(?:s|re|ll|ve|d)",
    )
)
GOES_ON = re.compile(_words("and but if so for because though please thanks with as in on when"))
SAID_OF_A_PASSWORD = re.compile(
    _words(
        r"\w{2,20}(?:[^e]ed|ing|[ai]ble|ive|ous|ful|less|ly) [\w-]{1,20}-(?:protected|sensitive|free|based|only) kept",
        "written set reset sent shown hidden known unknown forgotten stolen broken lost given taken chosen gone done",
        "wrong right correct incorrect valid invalid weak strong long short safe unsafe secure insecure good bad",
        "fine ok okay easy hard simple complex old new same different similar identical unique common empty blank",
        "optional due mandatory necessary important essential critical crucial key vital private personal",
        "confidential temporary ready dead obsolete enough random public yours mine something nothing anything true",
        "false null yes n/a tbd see ask use click tap enter type choose create follow contact call check let's",
        r"separate overdue next best better case (?:ab|zurück|ein)?ge\w{2,20}(?:t|en) \w{2,20}(?:lich|ig|bar) falsch",
        "sicher unsicher korrekt schwach stark leer bekannt unbekannt vergessen unverändert keine?s?",
        r"\w{2,20}(?:ée?|oire|[ai]d[oa]|[aiu]t[oa]|[óo]ri[oa]|ári[oa]) requis faible fort valide invalide vide",
        "(?:in)?corre[ct]t?[oa] (?:in)?v[áa]lid[oa] segur[oa] débil fraca forte necesaria sicura debole verlopen",
        "verplicht vereist onjuist gewijzigd veilig zwak fout felaktigt ändrat fel forkert udløbet ændret feil",
        r"endret utløpt ugyldig ogiltigt väärä vanhentunut vaihdettu pakollinen salah \w{2,20}(?:ne|né)",
        r"\w{2,20}(?:ён|ен|ый|ий) тот_же",
    )
)
# An order's or a ticket's number.
REFERENCE = re.compile(r"#.*|[A-Z]{2,6}-?\d+|\d+[a-z]{1,4}|\d+-\w+")

_KEYS = _words(
    "key token secret schlüssel clé jeton clave chave chiave sleutel nyckel nøgle nøkkel avain klucz klíč anahtar[ıi]?",
    "kunci khóa ключ токен מפתח مفتاح کلید कुंजी คีย์ 密钥 金鑰 令牌 キー トークン 키 토큰",
)
KEY = re.compile(
    rf"{_KEYS}(?: (?:d.)?api)?(?: (?:for|to|of) [^:=\n]{{1,60}}?)?[\"'*]{{0,2}}"
    rf"(?: ?[:：=]| {_IS}:?| ?{_PARTICLE}[:：]?)"
    r"[ \n]{0,2}[\"'`*]{0,2}(?P<value>[a-z\d+/_][a-z\d+/=_.~-]{15,2000})"
)
OTHER_KEY = re.compile(r"(?:public|primary|foreign|idempotency|cache|issue|project|object|publishable|page)[ _-]?$")
