"""The words that give a one-time code or a sign-in link away, and those that mark a number as something else.

All are matched against lower-case text. Every repetition is bounded, which keeps the search linear.
"""

import re


def _any(*lines: str, then: str = "") -> re.Pattern[str]:
    return re.compile(f"(?:{'|'.join(lines)}){then}")


# Enough on their own to make a number nearby a secret.
CODE = _any(
    r"(?:verification|security|confirmation|authentication|authori[sz]ation|access|activation|recovery|reset|backup"
    r"|log[ -]?(?:in|on)|sign[ -]?(?:in|up|on)|single[ -]use|temporary|launch|guard|auth) (?:code|pin|passcode|key)",
    r"one[ -]?time (?:\w{1,14} )?(?:code|pass|pin)|temporary password|passcode|\b(?:otp|2fa|mfa)\b",
    r"(?:two|2)[ -](?:factor|step)|verify (?:your (?:identity|e-?mail|account|device|login)|(?:that )?it.s you)",
    r"(?:bestätigungs|sicherheits|verifizierungs|verifikations|anmelde|einmal|zugangs|aktivierungs)-?(?:code|pin)",
    r"einmal-?(?:passwort|kennwort)|\b[ms]?tan(?::| lautet)",
    r"code (?:de |d.)(?:vérification|sécurité|confirmation|connexion|validation|accès|authentification|activation)",
    r"à usage unique|de un solo uso|de uso único|monouso|clave (?:temporal|dinámica)|senha temporária",
    r"c[óo]digo de (?:verifica|segur|confirma|acce?s|aces|inicio|autentica|a[ck]?tiva|valida)",
    r"codice (?:di |d.)(?:verifica|sicurezza|conferma|accesso|autenticazione|attivazione)",
    r"(?:verificatie|beveiligings|bevestigings|inlog|toegangs)code|eenmalige? (?:code|wachtwoord)",
    r"(?:verifierings|säkerhets|engångs|bekræftelses|bekreftelses|sikkerhe[dt]s|engangs)kod|vahvistuskoodi",
    r"kod (?:weryfikacyjny|bezpieczeństwa|jednorazowy|logowania)|ověřovací kód|(?:doğrulama|güvenlik|onay) kodu",
    r"код (?:подтверждения|безопасности|для входа|доступа|підтвердження)|(?:проверочный|одноразовый) (?:код|пароль)",
    r"kode (?:verifikasi|keamanan)|mã (?:xác minh|xác thực|xác nhận)|รหัสยืนยัน|קוד (?:ה?אימות)",
    r"[验驗][证證][码碼]|校验码|动态密?码|安全[码碼]|認證碼",
    r"(?:確認|認証|セキュリティ)(?:コード|番号)|ワンタイム",
    r"인증 ?(?:번호|코드)|(?:확인|보안) ?코드|رمز (?:التحقق|التأكيد|الأمان)|کد (?:تایید|تأیید)|सत्यापन कोड|ओटीपी",
)
# Enough only for a number that follows at once, or that has a line to itself.
ANY_CODE = _any(r"\b(?:code|pin|c[óo]digo|codice|kode?|koodi|код|mã)\b|コード|코드|代码|رمز|कोड")
OTHER_CODE_BEFORE = _any(
    r"promo\w{0,6}|discount|coupon|voucher|gift|offer|referral|zip|post(?:al)?|area|country|error|status|exit|source",
    r"tracking|booking|reservation|product|item|sort|swift|tax|dress|qr|course|クーポン|할인",
    then=r"[ -]?$",
)
OTHER_CODE_AFTER = _any(
    r" (?:promo|postal|review|d.erreur|sconto|fiscale|de (?:desc|réduc|r[eé]serv|seguimiento|rastre|suivi|error))"
)

# What stands just before a number that is no secret.
LABEL = _any(
    r"\b(?:order|invoice|receipt|ticket|case|ref|reference|booking|reservation|tracking|customer|member|flight|room)",
    r"\b(?:suite|box|ext|tel|phone|call|fax|id|no|nr|ending(?: in| with)?|issue|build|port|version|rfc|iso)",
    r"\b(?:(?:bestell|rechnung|kunden|auftrag|заказ)\w{0,7}|commande|facture|pedido|factura|fatura|ordine)",
    r"account (?:number|no)|订单号?|訂單|注文番号|주문 ?번호|[#№©]|n[°º]",
    then=r"(?: (?:number|no|nr|id))?(?: is)?[ .:：#\n]{0,4}$",
)
CURRENCY = r"[$€£¥₹₩₽]|\b(?:usd|eur|gbp|chf|jpy|inr|rs|kr)\b"
UNIT = _any(
    rf" ?(?:{CURRENCY}|[%円元원年년])",
    r" ?(?:euros?|dollars?|points|miles|km|kg|mb|gb|px|zł|руб|sec(?:ond)?s?|min(?:ute)?s?)\b",
)

# In the text around a link, or in the subject.
SIGN_IN = _any(
    r"(?:reset|change|set|choose|create|recover|forgot(?:ten)?|new) (?:\w{1,20} ){0,3}password",
    r"password (?:reset|recovery|assistance)|magic link|(?:sign|log)[ -]?(?:in|on) (?:link|to|with|as|now|request)",
    r"(?:link|here|below|button|click|tap) to (?:\w{1,12} )?(?:sign|log)[ -]?in|(?:sign|log) me in|one[ -]time link",
    r"(?:verify|confirm|activate|recover|unlock) (?:\w{1,12} ){0,2}(?:e-?mail|account|identity|device|sign|log)",
    r"(?:passwort|kennwort) (?:\w{1,12} ){0,2}(?:zurück|ändern|vergessen|festlegen)|neues (?:passwort|kennwort)",
    r"anmeldelink|login-link|adresse (?:zu )?bestätigen|réinitialis|nouveau mot de passe|mot de passe oublié",
    r"lien (?:de connexion|magique)|(?:restablec|recuper|cambi|redefin|reimpost)\w{0,8} (?:\w{1,4} ){0,2}"
    r"(?:contraseña|senha|password|palavra)|(?:enlace|link) (?:mágico|de acceso|de acesso|di accesso|de inicio)",
    r"wachtwoord (?:\w{1,12} ){0,2}(?:opnieuw|herstel|reset|vergeten)|nieuw wachtwoord|inloglink",
    r"återställ (?:\w{1,6} )?lösenord|z?reset\w{0,6} hasł|(?:şifre|parola)\w{0,6} sıfırla|đặt lại mật khẩu",
    r"(?:сброс|восстанов|измен|смен)\w{0,6} парол|ссылк\w для входа|atur ulang kata sandi",
    r"重[置设設].{0,4}密[码碼]|密[码碼]重[置设設]|找回密[码碼]|登[录入](?:链接|連結)",
    r"パスワード.{0,2}(?:再設定|リセット)|ログイン用?(?:リンク|url)|비밀번호.{0,2}재설정|로그인 링크",
    r"إعادة تعيين كلمة|पासवर्ड रीसेट",
)
# In the link itself.
SIGN_IN_URL = _any(
    r"reset|recover|magic|verif|activat|passw|oobcode|confirm(?:ation)?.?(?:token|e?mail|account)",
    r"(?<![a-z\d])(?:otp|one.?time|(?:auto)?log.?in|sign.?in|auth(?!or))",
)
HARMLESS_URL = _any(r"unsubscribe|opt.?out|preferences|privacy|/terms|/legal|/help/|/articles?/|/blog/|/docs/")
