"""A broker's authorizer, and users who have only the ACLs that a test grants them."""

import re

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.golden import ROOT
from tests.services.topics import Topics
from tests.services.waiting import wait_for

USERS = [f"user-{number}" for number in range(40)]
_PASSWORD = "pa55word"
_KINDS = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "transactional id": ResourceType.TRANSACTIONAL_ID,
}


def authorizer(address):
    """A broker's settings. Users sign in at `address`; the usual listener may do anything."""
    passwords = " ".join(f'user_{user}="{_PASSWORD}"' for user in USERS)
    protocols = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_PLAINTEXT"
    return {
        "listeners": [f"USERS://{address}"],
        "listener.security.protocol.map": protocols,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.users.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {passwords};"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }


def documented(command, **names):
    """The ACLs that the docs list for a command, as (operation, kind, name).

    `names` gives the name that stands for each placeholder there, such as TOPIC.
    """
    page = (ROOT / "docs" / "security.md").read_text()
    rows = re.findall(r"^\| `(.+?)` \| ([\w, ]+) \| ([a-z ]+) `(.+?)` \|", page, re.M)
    return [
        (operation, kind, re.sub("[A-Z]+", lambda word: names[word[0]], name))
        for listed, operations, kind, name in rows
        if listed == command
        for operation in operations.split(", ")
    ]


class Acls:
    def __init__(self, admin_address, user_address):
        self.topics = Topics(admin_address)
        self._address, self._unused = user_address, iter(USERS)

    def user(self, acls):
        """A new user with these ACLs."""
        user = next(self._unused)
        self.grant(user, acls)
        return user

    def flags(self, user):
        properties = ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN"]
        properties += [f"sasl.username={user}", f"sasl.password={_PASSWORD}"]
        return ["--brokers", self._address, *(part for p in properties for part in ("-X", p))]

    def grant(self, user, acls):
        """A name that ends in * is a prefix."""
        admin, bindings = self.topics.admin, [_binding(user, *each) for each in acls]
        for future in admin.create_acls(bindings).values() if bindings else ():
            future.result()
        anything = ResourceType.ANY, None, ResourcePatternType.ANY
        of_user = AclBindingFilter(
            *anything, f"User:{user}", None, AclOperation.ANY, AclPermissionType.ANY
        )
        wait_for(lambda: set(bindings) <= set(admin.describe_acls(of_user).result()))


def _binding(user, operation, kind, name):
    pattern = ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL
    resource = _KINDS[kind], name.removesuffix("*"), pattern
    allowed = AclOperation[operation.upper()]
    return AclBinding(*resource, f"User:{user}", "*", allowed, AclPermissionType.ALLOW)
