//! Which addresses are on the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// IANA's special-purpose IPv4 ranges, and multicast.
const SPECIAL_V4: &[(Ipv4Addr, u32)] = &[
    (Ipv4Addr::new(0, 0, 0, 0), 8),
    (Ipv4Addr::new(10, 0, 0, 0), 8),
    (Ipv4Addr::new(100, 64, 0, 0), 10),
    (Ipv4Addr::new(127, 0, 0, 0), 8),
    (Ipv4Addr::new(169, 254, 0, 0), 16),
    (Ipv4Addr::new(172, 16, 0, 0), 12),
    (Ipv4Addr::new(192, 0, 0, 0), 24),
    (Ipv4Addr::new(192, 168, 0, 0), 16),
    (Ipv4Addr::new(198, 18, 0, 0), 15),
    (Ipv4Addr::new(224, 0, 0, 0), 3),
    // Azure's host agent has a public-looking address.
    (Ipv4Addr::new(168, 63, 129, 16), 32),
];

/// The ranges reserved for documentation count as public. Nothing real is there.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|(network, length)| {
            (address.to_bits() ^ network.to_bits()).leading_zeros() >= *length
        }),
        IpAddr::V6(address) => match (embedded_v4(address), address.segments()) {
            (Some(inner), _) => is_public(inner.into()),
            // Protocol assignments, of which Teredo can lead anywhere.
            (None, [0x2001, ..0x200, ..]) => false,
            (None, [first, ..]) => (0x2000..0x4000).contains(&first),
        },
    }
}

/// Link-local addresses, and the others at which clouds serve a machine's credentials.
pub fn is_metadata(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            matches!(address.octets(), [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16])
        }
        IpAddr::V6(address) => {
            embedded_v4(address).is_some_and(|inner| is_metadata(inner.into()))
                || address.is_unicast_link_local()
                || matches!(address.segments(), [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..])
        }
    }
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_addresses_are_recognised_in_each_form() {
        let is_it = |address: &str| is_metadata(address.parse().unwrap());
        let forms = "169.254.169.254 ::ffff:169.254.0.1 64:ff9b::a9fe:a9fe fd00:ec2::254 fe80::1";
        assert!(forms.split(' ').all(is_it) && !is_it("10.0.0.1") && !is_it("fd00::1"));
    }

    #[test]
    fn private_ranges_are_recognised_in_each_form() {
        let private = "0.0.0.0 10.1.2.3 100.100.100.200 127.9.9.9 169.254.169.254 172.31.255.255 \
            192.168.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 \
            2002:7f00:1:: 2001::1 fd00:ec2::254 fe80::1 ff02::1";
        let public = "1.1.1.1 100.128.0.1 172.32.0.1 203.0.113.7 2606:4700::1 64:ff9b::101:101";
        for (addresses, expected) in [(private, false), (public, true)] {
            for address in addresses.split(' ') {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
