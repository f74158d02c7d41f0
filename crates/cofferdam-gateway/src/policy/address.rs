//! Which addresses are public.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use cofferdam_core::Refusal;

/// Why an address is not public, if it is not. The ranges for documentation lead nowhere, and pass.
pub(super) fn objection(address: IpAddr) -> Option<Refusal> {
    match address {
        IpAddr::V4(address) => to_v4(address),
        IpAddr::V6(address) => to_v6(address),
    }
}

/// A network that the host is attached to. Its addresses are private even if they are routable, since
/// a firewall in front of the network does not filter what comes from the host.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AttachedNetwork {
    pub(crate) address: IpAddr,
    pub(crate) prefix_length: u8,
}

impl AttachedNetwork {
    /// A shorter prefix than a site's, as some VPNs set, would cover unrelated hosts.
    pub(super) fn contains(self, address: IpAddr) -> bool {
        let prefix_length = u32::from(self.prefix_length);
        match (self.address, address.to_canonical()) {
            (IpAddr::V4(own), IpAddr::V4(other)) => {
                (own.to_bits() ^ other.to_bits()).leading_zeros() >= prefix_length.max(16)
            }
            (IpAddr::V6(own), IpAddr::V6(other)) => {
                // DHCPv6 assigns an address of a /64 with a prefix length of 128.
                (own.to_bits() ^ other.to_bits()).leading_zeros() >= prefix_length.clamp(48, 64)
            }
            _ => false,
        }
    }
}

fn to_v4(address: Ipv4Addr) -> Option<Refusal> {
    match address.octets() {
        // Alibaba's, Azure's and Oracle's services are outside the link-local range.
        [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16] | [192, 0, 0, 192] => {
            Some(Refusal::Metadata)
        }
        [0 | 10 | 127 | 224..=255, ..]
        | [100, 64..=127, ..]
        | [172, 16..=31, ..]
        | [192, 168, ..]
        | [192, 0, 0, _]
        | [198, 18 | 19, ..] => Some(Refusal::Private),
        _ => None,
    }
}

fn to_v6(address: Ipv6Addr) -> Option<Refusal> {
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => to_v4((u32::from(high) << 16 | u32::from(low)).into()),
        [0xfe80..=0xfebf, ..] | [0xfd00, 0xec2, ..] | [0xfd20, 0xce, .., 0x254] => {
            Some(Refusal::Metadata)
        }
        // Teredo.
        [0x2001, 0, ..] => Some(Refusal::Private),
        [0x2000..=0x3fff, ..] => None,
        _ => Some(Refusal::Private),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attached_network_covers_its_prefix_within_bounds() {
        for (own, prefix_length, inside, outside) in [
            ("198.51.100.10", 25, "::ffff:198.51.100.127", "198.51.100.128"),
            ("198.51.100.10", 32, "198.51.100.10", "198.51.100.11"),
            ("198.51.100.10", 0, "198.51.0.1", "203.0.113.1"),
            ("2001:db8:0:1::5", 128, "2001:db8:0:1::6", "2001:db8:0:2::5"),
        ] {
            let network = AttachedNetwork { address: own.parse().unwrap(), prefix_length };
            let covered =
                [inside, outside].map(|address| network.contains(address.parse().unwrap()));
            assert_eq!(covered, [true, false], "{own}/{prefix_length}");
        }
    }

    #[test]
    fn each_range_ends_where_it_should_in_every_spelling() {
        let public = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
            192.169.0.0 198.20.0.0 223.255.255.255 2001:db8::1 ::ffff:11.0.0.0 64:ff9b::11.0.0.0";
        let private = "0.0.0.0 10.0.0.0 100.64.0.0 100.127.255.255 127.9.9.9 172.16.0.0 172.31.255.255 \
            192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 \
            64:ff9b::10.0.0.1 64:ff9b:1::1 2002:c0a8:1:: 2001::1 fc00::1 fec0::1 ff02::1";
        let metadata = "169.254.169.254 169.254.0.1 100.100.100.200 168.63.129.16 192.0.0.192 \
            ::ffff:169.254.169.254 fe80::1 fd00:ec2::254 fd20:ce::254";
        for (addresses, expected) in
            [(public, None), (private, Some(Refusal::Private)), (metadata, Some(Refusal::Metadata))]
        {
            for address in addresses.split(' ') {
                assert_eq!(objection(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
