"""SASL's GSSAPI mechanism (RFC 4752), with a ticket from `kinit` or from a keytab."""

from typing import Any

from txstorm.cluster.storm.security.jaas import Login
from txstorm.cluster.storm.security.sasl import SERVICE, Exchange, Sasl
from txstorm.cluster.storm.thrift.transport import LoginError
from txstorm.errors import ConfigError
from txstorm.wording import printable

try:
    import gssapi
except ImportError:
    raise ConfigError(
        "Kerberos needs gssapi, from the `kerberos` extra: "
        "pip install '.[kerberos]' in txstorm's folder"
    ) from None

_NO_SECURITY_LAYER = 1  # A bit of the last token's first byte. Storm offers no other layer.


class Kerberos(Sasl):
    mechanism = "GSSAPI"
    proof = "our Kerberos ticket"

    def __init__(self, login: Login) -> None:
        self._service = login.get("serviceName", SERVICE)
        self._principal = login.get("principal")
        self._cache = login.get("ticketCache")
        self._keytab = login.require("keyTab") if login.is_on("useKeyTab") else None
        self._tries_cache = login.is_on("useTicketCache") or not self._keytab

    def exchange(self, host: str) -> Exchange:
        # These are found again for each connection, so a long wait outlasts a ticket.
        credentials = self._find_credentials()
        try:
            context = gssapi.SecurityContext(
                name=gssapi.Name(f"{self._service}@{host}", gssapi.NameType.hostbased_service),
                creds=credentials,
                mech=gssapi.MechType.kerberos,
                flags=gssapi.RequirementFlag.mutual_authentication,
                usage="initiate",
            )
            answer = yield context.step() or b""
            while not context.complete:
                answer = yield context.step(answer) or b""
            offer = context.unwrap(answer).message
            if len(offer) != 4 or not offer[0] & _NO_SECURITY_LAYER:
                raise LoginError("it wants SASL signing, which Storm does not use")
            yield context.wrap(bytes([_NO_SECURITY_LAYER, 0, 0, 0]), encrypt=False).message
        except gssapi.raw.GSSError as error:
            raise LoginError(
                f"Kerberos failed for {self._service}/{host} ({_reason(error)}): "
                "check serviceName in the JAAS file, the host's name, and `klist`"
            ) from None

    def _find_credentials(self) -> Any:
        """As in Java, the ticket cache comes before the keytab."""
        if self._tries_cache:
            try:
                return self._acquire({"ccache": self._cache} if self._cache else None)
            except gssapi.raw.GSSError as error:
                if isinstance(error, gssapi.raw.ExpiredCredentialsError) and not self._keytab:
                    raise LoginError("your Kerberos ticket has expired: run kinit") from None
                if not self._keytab:
                    raise LoginError(
                        f"you have no valid Kerberos ticket ({_reason(error)}): run kinit"
                    ) from None
        try:
            # A cache of our own leaves the user's tickets as they are.
            return self._acquire({"client_keytab": self._keytab, "ccache": "MEMORY:txstorm"})
        except gssapi.raw.GSSError as error:
            raise LoginError(
                f"the keytab {self._keytab} gives no Kerberos ticket ({_reason(error)}): "
                "check keyTab and principal in the JAAS file"
            ) from None

    def _acquire(self, store: dict[Any, Any] | None) -> Any:
        kind = gssapi.NameType.kerberos_principal
        name = gssapi.Name(self._principal, kind) if self._principal else None
        mechanisms = [gssapi.MechType.kerberos]
        credentials = gssapi.Credentials(name=name, usage="initiate", mechs=mechanisms, store=store)
        credentials.inquire()  # Only this notices that a ticket has expired.
        return credentials


def _reason(error: Any) -> str:
    """Kerberos's own words. GSSAPI's are mostly "Unspecified GSS failure"."""
    code = error.min_code or error.maj_code
    return printable("; ".join(error.get_all_statuses(code, not error.min_code)))
